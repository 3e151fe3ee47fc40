//! A browser's `Blob`, whose bytes stay outside the wasm's memory until a slice of them is read.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::host::within;
use super::js::text_of;
use crate::bail;
use crate::error::Result;
use crate::store::{Blob, BytesBlob};

const READ_TIMEOUT_SECONDS: u32 = 30;

/// A `Blob`, or a `Uint8Array` that nothing else can change.
pub struct JsBlob {
    value: JsValue,
    /// Whether it came from the database, so that losing its file is damage.
    is_stored: bool,
}

impl JsBlob {
    pub fn shared(blob_or_bytes: JsValue) -> Rc<dyn Blob> {
        Rc::new(JsBlob { value: blob_or_bytes, is_stored: false })
    }

    pub fn stored(blob: JsValue) -> Rc<dyn Blob> {
        Rc::new(JsBlob { value: blob, is_stored: true })
    }

    /// A `Blob` with a copy of these bytes.
    pub fn holding(bytes: &[u8]) -> Rc<dyn Blob> {
        let bytes = Uint8Array::from(bytes);
        let blob = web_sys::Blob::new_with_u8_array_sequence(&Array::of1(&bytes));
        JsBlob::shared(blob.map_or_else(|_| bytes.into(), Into::into))
    }

    fn as_bytes(&self) -> Option<&Uint8Array> {
        self.value.dyn_ref()
    }

    fn as_blob(&self) -> &web_sys::Blob {
        self.value.unchecked_ref()
    }
}

/// A `Blob` or a `Uint8Array`. Bytes are copied, so that the receiver cannot change ours.
pub fn to_js(blob: &dyn Blob) -> JsValue {
    let blob: &dyn Any = blob;
    match (blob.downcast_ref::<JsBlob>(), blob.downcast_ref::<BytesBlob>()) {
        (Some(blob), _) => own_copy(&blob.value),
        (_, bytes) => Uint8Array::from(bytes.map_or(&[][..], BytesBlob::bytes)).into(),
    }
}

/// A `Blob` as it is, since it cannot change; or exactly the bytes of a view, without the rest of its buffer.
pub fn own_copy(blob_or_bytes: &JsValue) -> JsValue {
    if blob_or_bytes.is_instance_of::<Uint8Array>() {
        Uint8Array::new(blob_or_bytes).into()
    } else {
        blob_or_bytes.clone()
    }
}

impl Blob for JsBlob {
    fn size(&self) -> usize {
        self.as_bytes().map_or_else(|| self.as_blob().size() as usize, |bytes| bytes.length() as usize)
    }

    fn slice(&self, range: Range<usize>) -> Rc<dyn Blob> {
        let value = match self.as_bytes() {
            Some(bytes) => bytes.subarray(range.start as u32, range.end as u32).into(),
            // Slicing waits for the browser's process.
            None if range == (0..self.size()) => self.value.clone(),
            None => {
                let slice = self.as_blob().slice_with_f64_and_f64(range.start as f64, range.end as f64);
                slice.expect("Blob.slice does not throw").into()
            }
        };
        Rc::new(JsBlob { value, is_stored: self.is_stored })
    }

    fn read(&self) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async {
            match self.as_bytes() {
                Some(bytes) => Ok(bytes.to_vec()),
                None => self.load().await?.read().await,
            }
        })
    }

    fn load(&self) -> LocalBoxFuture<'static, Result<Rc<dyn Blob>>> {
        if self.as_bytes().is_some() {
            return Box::pin(std::future::ready(Ok(JsBlob::shared(self.value.clone()))));
        }
        let (loading, is_stored) = (JsFuture::from(self.as_blob().array_buffer()), self.is_stored);
        Box::pin(async move {
            let thrown = match within(READ_TIMEOUT_SECONDS, loading).await {
                Some(Ok(buffer)) => return Ok(JsBlob::shared(Uint8Array::new(&buffer).into())),
                Some(Err(thrown)) => thrown,
                None => bail!(StorageFailure, "a file could not be read: the browser did not answer"),
            };
            let name = text_of(&thrown, "name");
            if is_stored && matches!(name.as_str(), "NotFoundError" | "NotReadableError") {
                bail!(DataCorruption, "stored data is damaged: the browser cannot read a file segment ({name})");
            }
            bail!(StorageFailure, "a file could not be read: {}", text_of(&thrown, "message"))
        })
    }
}
