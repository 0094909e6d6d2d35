const LETTERS_AND_DIGITS = "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789";
const SYMBOLS = "!#%+-=@";

/** Draws until the password has every class of character, as sites demand. It has about 140 bits of entropy. */
export function generatePassword(): string {
  // 64 characters, so that a random byte favours none.
  const alphabet = LETTERS_AND_DIGITS + SYMBOLS;
  for (;;) {
    const bytes = crypto.getRandomValues(new Uint8Array(24));
    const password = Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join("");
    if ([/[a-z]/, /[A-Z]/, /\d/, /\W/].every((kind) => kind.test(password))) return password;
  }
}
