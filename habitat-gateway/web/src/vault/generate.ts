const LETTERS_AND_DIGITS = "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789";
const SYMBOLS = "!#%+-=@";

/** Sites ask for each kind of character, so one that lacks a kind is drawn again. It has about 140 bits. */
export function generatePassword(): string {
  // 64 characters, so that a random byte favours none.
  const alphabet = LETTERS_AND_DIGITS + SYMBOLS;
  for (;;) {
    const bytes = crypto.getRandomValues(new Uint8Array(24));
    const password = Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join("");
    if ([/[a-z]/, /[A-Z]/, /\d/, /\W/].every((kind) => kind.test(password))) return password;
  }
}
