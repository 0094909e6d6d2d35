// One-time codes (RFC 6238), from Base32, an `otpauth://` address or `steam://SEED`. No error quotes the seed.

import { hmac } from "@noble/hashes/hmac.js";
import { sha1 } from "@noble/hashes/legacy.js";
import { sha256, sha512 } from "@noble/hashes/sha2.js";

const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const STEAM_LETTERS = "23456789BCDFGHJKMNPQRTVWXY";
const SHORTEST_SEED_BYTES = 5;
const HASHES = new Map([
  ["SHA1", sha1],
  ["SHA256", sha256],
  ["SHA512", sha512],
]);

export interface Code {
  code: string;
  secondsLeft: number;
  period: number;
}

/** Sites leave out the padding and fill the last bits with anything, which a strict decoder refuses. */
function decode(text: string): Uint8Array {
  const bits = [...text.replace(/[\s=-]/g, "")].map((letter) => BASE32.indexOf(letter));
  const binary = bits.map((value) => value.toString(2).padStart(5, "0")).join("");
  const seed = Uint8Array.from(binary.match(/.{8}/g) ?? [], (byte) => Number.parseInt(byte, 2));
  if (bits.includes(-1) || seed.length < SHORTEST_SEED_BYTES) {
    throw new Error(
      "this is no TOTP seed; expected the site's Base32 key (A to Z and 2 to 7) or its otpauth:// address",
    );
  }
  return seed;
}

function parametersOf(text: string): URLSearchParams {
  const [, scheme, rest = ""] = text.match(/^(.*?):\/\/(.*)$/s) ?? [];
  if (scheme === undefined) return new URLSearchParams({ SECRET: text });
  if (scheme === "STEAM") return new URLSearchParams({ SECRET: rest, ENCODER: "STEAM" });
  // The label may hold anything, also an unescaped `?`.
  if (scheme === "OTPAUTH" && rest.startsWith("TOTP"))
    return new URLSearchParams(rest.slice(rest.lastIndexOf("?") + 1));
  throw new Error("only time-based codes can be made; expected `otpauth://totp/…` or a seed");
}

export function codeAt(seed: string, seconds = Date.now() / 1000): Code {
  const given = parametersOf(seed.trim().replace(/[a-z]+/g, (letters) => letters.toUpperCase()));
  const number = (name: string, usual: number, least: number, most: number) => {
    const text = given.get(name) || String(usual);
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new Error(`the TOTP address's \`${name.toLowerCase()}\` must be from ${least} to ${most}`);
  };
  const isSteam = given.get("ENCODER") === "STEAM";
  const hash = isSteam ? sha1 : HASHES.get((given.get("ALGORITHM") || "SHA1").replaceAll("-", ""));
  if (!hash) throw new Error("the TOTP address's `algorithm` must be SHA1, SHA256 or SHA512");
  const [digits, period] = [isSteam ? 5 : number("DIGITS", 6, 4, 9), number("PERIOD", 30, 1, 86_400)];

  const counter = new DataView(new ArrayBuffer(8));
  counter.setBigUint64(0, BigInt(Math.floor(seconds / period)));
  const mac = new DataView(
    hmac(hash, decode(given.get("SECRET") ?? ""), new Uint8Array(counter.buffer)).slice().buffer,
  );
  const value = mac.getUint32(mac.getUint8(mac.byteLength - 1) & 0xf) & 0x7fff_ffff;
  const steamLetter = (_: unknown, place: number) => STEAM_LETTERS[Math.floor(value / 26 ** place) % 26];
  const code = isSteam
    ? Array.from({ length: digits }, steamLetter).join("")
    : String(value % 10 ** digits).padStart(digits, "0");
  return { code, period, secondsLeft: Math.ceil(period - (seconds % period)) };
}
