// One value on its way to the vault-keeper, unreadable to all that carries it.

import { concatBytes } from "@noble/ciphers/utils.js";
import { AEAD_ChaCha20Poly1305, KDF_HKDF_SHA256, KEM_DHKEM_X25519_HKDF_SHA256 } from "@panva/hpke-noble";
import { base64 } from "@scure/base";
import { CipherSuite } from "hpke";
import type { Base64, Opening } from "../api/types";
import { valueOfField } from "./fields";
import { type MasterKey, utf8 } from "./sealing";

export async function handOver(master: MasterKey, { wanted, keepers_public_key }: Opening): Promise<Base64> {
  const value = valueOfField(master.open(wanted.item.binding, wanted.item.envelope), wanted.field);
  const suite = new CipherSuite(KEM_DHKEM_X25519_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_ChaCha20Poly1305);
  const publicKey = await suite.DeserializePublicKey(base64.decode(keepers_public_key));
  const sealed = await suite.Seal(publicKey, utf8(value), {
    info: utf8("habitat handover 1"),
    aad: utf8(wanted.field),
  });
  return base64.encode(concatBytes(sealed.encapsulatedSecret, sealed.ciphertext));
}
