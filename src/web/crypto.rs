//! Secrets and ciphers through WebCrypto.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use js_sys::{Array, JsString, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::blob::JsBlob;
use super::js::{object, text_of};
use crate::error;
use crate::error::{Error, Result};
use crate::store::{Blob, Cipher, Secret};

const NONCE_BYTES: usize = 12;

// WebCrypto copies its arguments before it returns, so they may be views of our memory. It reports by rejecting.
#[wasm_bindgen(js_namespace = ["crypto", "subtle"])]
extern "C" {
    fn encrypt(algorithm: &JsValue, key: &JsValue, data: &[u8]) -> Promise;

    fn decrypt(algorithm: &JsValue, key: &JsValue, data: &[u8]) -> Promise;

    #[wasm_bindgen(js_name = importKey)]
    fn import_key(format: &str, bytes: &[u8], algorithm: &str, extractable: bool, usages: &Array) -> Promise;

    #[wasm_bindgen(js_name = deriveBits)]
    fn derive_bits(algorithm: &JsValue, key: &JsValue, bits: u32) -> Promise;
}

/// A passphrase, or a `CryptoKey` for AES-GCM. The binding layer has checked which, and that there is WebCrypto.
pub struct WebSecret(JsValue);

impl WebSecret {
    pub fn shared(passphrase_or_key: JsValue) -> Rc<dyn Secret> {
        Rc::new(WebSecret(passphrase_or_key))
    }
}

impl Secret for WebSecret {
    fn is_passphrase(&self) -> bool {
        self.0.is_string()
    }

    fn derive<'a>(&'a self, salt: &'a [u8], iterations: u32) -> LocalBoxFuture<'a, Result<Rc<dyn Cipher>>> {
        Box::pin(async move {
            let Some(passphrase) = self.0.dyn_ref::<JsString>() else { return Ok(AesGcm::shared(self.0.clone())) };
            // Keyboards differ in how they compose accents.
            let passphrase = String::from(passphrase.normalize("NFC"));
            let usages = Array::of1(&"deriveBits".into());
            let base = settled(import_key("raw", passphrase.as_bytes(), "PBKDF2", false, &usages)).await?;
            let algorithm = object(&[
                ("name", "PBKDF2".into()),
                ("hash", "SHA-256".into()),
                ("salt", Uint8Array::from(salt).into()),
                ("iterations", iterations.into()),
            ]);
            let bits = settled(derive_bits(&algorithm, &base, 256)).await?;
            self.import(&Uint8Array::new(&bits).to_vec()).await
        })
    }

    fn import<'a>(&'a self, key: &'a [u8]) -> LocalBoxFuture<'a, Result<Rc<dyn Cipher>>> {
        let usages = Array::of2(&"encrypt".into(), &"decrypt".into());
        let imported = settled(import_key("raw", key, "AES-GCM", false, &usages));
        Box::pin(async { imported.await.map(AesGcm::shared) })
    }

    fn random(&self, len: usize) -> Vec<u8> {
        random(len)
    }

    fn blob(&self, bytes: Vec<u8>) -> Rc<dyn Blob> {
        JsBlob::holding(&bytes)
    }
}

struct AesGcm(JsValue);

impl AesGcm {
    fn shared(key: JsValue) -> Rc<dyn Cipher> {
        Rc::new(AesGcm(key))
    }
}

impl Cipher for AesGcm {
    fn encrypt(&self, header: &[u8], plain: &[u8], associated: &[u8]) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        let nonce = random(NONCE_BYTES);
        let running = settled(encrypt(&parameters(&nonce, associated), &self.0, plain));
        let start = [header, &nonce].concat();
        Box::pin(async move { Ok([start, Uint8Array::new(&running.await?).to_vec()].concat()) })
    }

    fn decrypt(&self, sealed: &[u8], associated: &[u8]) -> LocalBoxFuture<'static, Result<Option<Vec<u8>>>> {
        let Some((nonce, data)) = sealed.split_at_checked(NONCE_BYTES) else { return Box::pin(async { Ok(None) }) };
        let running = JsFuture::from(decrypt(&parameters(nonce, associated), &self.0, data));
        Box::pin(async {
            match running.await {
                Ok(plain) => Ok(Some(Uint8Array::new(&plain).to_vec())),
                Err(thrown) if text_of(&thrown, "name") == "OperationError" => Ok(None),
                Err(thrown) => Err(failure(&thrown)),
            }
        })
    }
}

fn parameters(nonce: &[u8], associated: &[u8]) -> JsValue {
    let [nonce, associated] = [nonce, associated].map(|bytes| Uint8Array::from(bytes).into());
    object(&[("name", "AES-GCM".into()), ("iv", nonce), ("additionalData", associated)]).into()
}

fn random(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    getrandom::fill(&mut bytes).expect("every supported host has crypto.getRandomValues");
    bytes
}

/// Listens at once, so that a rejection is never left unhandled.
fn settled(promise: Promise) -> impl Future<Output = Result<JsValue>> {
    let running = JsFuture::from(promise);
    async { running.await.map_err(|thrown| failure(&thrown)) }
}

fn failure(thrown: &JsValue) -> Error {
    error!(StorageFailure, "WebCrypto failed ({}: {})", text_of(thrown, "name"), text_of(thrown, "message"))
}
