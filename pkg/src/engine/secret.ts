// Checks of a passphrase or key. No message repeats one.

import { MongoCompatibilityError, MongoInvalidArgumentError } from '../errors.js';
import type { Secret } from './transport.js';

function isUsableKey(key: unknown): key is CryptoKey {
  if (Object.prototype.toString.call(key) !== '[object CryptoKey]') return false;
  const { algorithm, usages } = key as CryptoKey;
  return algorithm.name === 'AES-GCM' && usages.includes('encrypt') && usages.includes('decrypt');
}

export function requireSecret(secret: unknown): Secret {
  if ((typeof secret === 'string' && secret !== '') || isUsableKey(secret)) return secret;
  throw new MongoInvalidArgumentError(
    "a 'passphrase' must be a string that is not empty, and a 'key' a CryptoKey for AES-GCM that may encrypt and decrypt",
  );
}

export function secretOption(passphrase: unknown, key: unknown): Secret | undefined {
  if (key === undefined) return passphrase === undefined ? undefined : requireSecret(passphrase);
  if (passphrase !== undefined) throw new MongoInvalidArgumentError("give either a 'passphrase' or a 'key', not both");
  return requireSecret(isUsableKey(key) ? key : undefined);
}

export function isSameSecret(a: Secret | undefined, b: Secret | undefined): boolean {
  return typeof a === 'string' && typeof b === 'string' ? a.normalize() === b.normalize() : a === b;
}

export function requireWebCrypto(): void {
  if (globalThis.crypto?.subtle) return;
  throw new MongoCompatibilityError('encryption needs WebCrypto, which browsers give only to https and localhost');
}
