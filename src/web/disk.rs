//! The backend on files, for Node. `pkg/src/engine/node/disk.ts` passes each call on to LevelDB.

use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::blob;
use super::js::{property, text_of};
use crate::error::{Code, Error, Result};
use crate::store::{Backend, Batch, Durability, Key, Keyed, Outcome, Record};

#[wasm_bindgen]
extern "C" {
    /// Its lists of ranges and of records are flat: start and end, or key and value, in turn.
    pub type Disk;

    /// `listener` gets a message each time that damaged files have been replaced by what could be read of them.
    #[wasm_bindgen(method, js_name = onDamage)]
    fn on_damage(this: &Disk, listener: JsValue);

    #[wasm_bindgen(method, js_name = open)]
    fn connect(this: &Disk) -> Promise;

    #[wasm_bindgen(method, getter, js_name = isOpen)]
    fn is_connected(this: &Disk) -> bool;

    #[wasm_bindgen(method, js_name = read)]
    fn get(this: &Disk, keys: &Array) -> Promise;

    #[wasm_bindgen(method, js_name = scan)]
    fn get_range(this: &Disk, range: &Array) -> Promise;

    #[wasm_bindgen(method, js_name = write)]
    fn store(this: &Disk, deletes: &Array, puts: &Array, adds: &Array, vacant: &Array, is_strict: bool) -> Promise;
}

impl Disk {
    /// Tells `report` of damage that the disk finds in its files, whether or not any data was lost to it.
    pub fn report_damage(&self, report: Rc<dyn Fn(Error)>) {
        let listener = move |message: String| report(Error::new(Code::DataCorruption, message));
        self.on_damage(Closure::<dyn FnMut(String)>::new(listener).into_js_value());
    }
}

fn copies(all: &mut dyn Iterator<Item = &Vec<u8>>) -> Array {
    let list = Array::new();
    all.for_each(|bytes| _ = list.push(&Uint8Array::from(&bytes[..])));
    list
}

fn ranges(all: &mut dyn Iterator<Item = &Range<Key>>) -> Array {
    copies(&mut all.flat_map(|range| [&range.start, &range.end]))
}

/// The records in a list, with `None` for each that is absent.
fn records(list: JsValue) -> Vec<Option<Vec<u8>>> {
    // Not by `instanceof`, since a test runner's sandbox has another `Uint8Array` than a native module.
    let record = |bytes: JsValue| bytes.is_object().then(|| bytes.unchecked_ref::<Uint8Array>().to_vec());
    list.unchecked_ref::<Array>().iter().map(record).collect()
}

/// What the disk throws has one of our codes.
async fn outcome(promise: Promise) -> Result<JsValue> {
    JsFuture::from(promise).await.map_err(|thrown| {
        let code = property(&thrown, "code").as_f64();
        Error::new(
            code.map_or(Code::StorageFailure, |code| Code::from_number(code as i32)),
            text_of(&thrown, "message"),
        )
    })
}

impl Backend for Disk {
    fn open(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { outcome(self.connect()).await.map(drop) })
    }

    fn is_open(&self) -> bool {
        self.is_connected()
    }

    /// The binding layer closes the disk, since it must wait for the lock to be free, after a trap too.
    fn close(&self) {}

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>> {
        Box::pin(async move {
            let found = records(outcome(self.get(&copies(&mut keys.iter()))).await?);
            Ok(found.into_iter().map(|bytes| bytes.map(Record::Bytes)).collect())
        })
    }

    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>> {
        Box::pin(async move {
            let found = outcome(self.get_range(&ranges(&mut std::iter::once(&range)))).await?;
            let mut found = records(found).into_iter().flatten();
            Ok(std::iter::from_fn(|| found.next().zip(found.next())).collect())
        })
    }

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(async move {
            let puts = Array::new();
            for (key, record) in batch.puts {
                puts.push(&Uint8Array::from(&key[..]));
                puts.push(&match record {
                    Record::Bytes(bytes) => Uint8Array::from(&bytes[..]).into(),
                    Record::Blob(blob) => blob::to_js(&*blob),
                });
            }
            let adds = batch.fence.iter().flat_map(|fence| &fence.adds);
            let stored = self.store(
                &ranges(&mut batch.deletes.iter()),
                &puts,
                &copies(&mut adds.flat_map(|(key, bytes)| [key, bytes])),
                &ranges(&mut batch.fence.iter().map(|fence| &fence.vacant)),
                batch.durability == Durability::Strict,
            );
            Ok(if outcome(stored).await?.is_truthy() { Outcome::Won } else { Outcome::Lost })
        })
    }
}
