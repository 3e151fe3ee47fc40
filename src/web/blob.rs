//! A browser's `Blob`, whose bytes need never pass through our memory.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::host::within;
use super::js::text_of;
use crate::error;
use crate::error::Result;
use crate::store::{Blob, BytesBlob};

const READ_TIMEOUT_SECONDS: u32 = 30;

/// A `Blob`, or a `Uint8Array` that nothing else can change.
pub struct JsBlob(JsValue);

impl JsBlob {
    pub fn shared(blob_or_bytes: JsValue) -> Rc<dyn Blob> {
        Rc::new(JsBlob(blob_or_bytes))
    }

    /// A `Blob` with a copy of these bytes.
    pub fn holding(bytes: &[u8]) -> Rc<dyn Blob> {
        let bytes = Uint8Array::from(bytes);
        let blob = web_sys::Blob::new_with_u8_array_sequence(&Array::of1(&bytes));
        JsBlob::shared(blob.map_or_else(|_| bytes.into(), Into::into))
    }

    fn as_bytes(&self) -> Option<&Uint8Array> {
        self.0.dyn_ref()
    }

    fn as_blob(&self) -> &web_sys::Blob {
        self.0.unchecked_ref()
    }
}

/// A `Blob` or a `Uint8Array`. Bytes are copied, so that the receiver cannot change ours.
pub fn to_js(blob: &dyn Blob) -> JsValue {
    let blob: &dyn Any = blob;
    match (blob.downcast_ref::<JsBlob>(), blob.downcast_ref::<BytesBlob>()) {
        (Some(blob), _) => own_copy(&blob.0),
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
        JsBlob::shared(match self.as_bytes() {
            Some(bytes) => bytes.subarray(range.start as u32, range.end as u32).into(),
            // Slicing waits for the browser's process.
            None if range == (0..self.size()) => self.0.clone(),
            None => {
                let slice = self.as_blob().slice_with_f64_and_f64(range.start as f64, range.end as f64);
                slice.expect("Blob.slice does not throw").into()
            }
        })
    }

    fn read(&self) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async {
            if let Some(bytes) = self.as_bytes() {
                return Ok(bytes.to_vec());
            }
            let cause = match within(READ_TIMEOUT_SECONDS, JsFuture::from(self.as_blob().array_buffer())).await {
                Some(Ok(buffer)) => return Ok(Uint8Array::new(&buffer).to_vec()),
                Some(Err(thrown)) => text_of(&thrown, "message"),
                None => "the browser did not answer".into(),
            };
            Err(error!(StorageFailure, "a file could not be read: {cause}"))
        })
    }
}
