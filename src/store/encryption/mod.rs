//! Encryption at rest: a backend that wraps another, and lets no record reach it in the clear.
//!
//! Records arrive compressed, and are encrypted before their transaction opens, each with its own key as associated
//! data. Their keys, sizes and number stay visible. A database without a secret passes through here too, since the
//! first write of either kind must shut the other kind out.

mod key_record;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use futures_util::lock::Mutex;

use self::key_record::{DataKey, KeyRecord};
use super::record::{FORMAT_VERSION, damaged};
use super::{Backend, Batch, Blob, Key, Keyed, Outcome, Record};
use crate::error::{Code, Error, Result};
use crate::{bail, error};

/// Version, kind and codec, with which every record starts.
const HEADER: [u8; 3] = [FORMAT_VERSION, 0x80, 1];

/// AES-GCM under one key. Both operations start at the call, so that many can run at once.
pub trait Cipher {
    /// Gives `header`, a random nonce, the ciphertext and its tag.
    fn encrypt(&self, header: &[u8], plain: &[u8], associated: &[u8]) -> LocalBoxFuture<'static, Result<Vec<u8>>>;

    /// Takes what follows the header. `None` if it is not authentic.
    fn decrypt(&self, sealed: &[u8], associated: &[u8]) -> LocalBoxFuture<'static, Result<Option<Vec<u8>>>>;
}

/// A user's passphrase or key, and the host's cryptography.
pub trait Secret {
    fn is_passphrase(&self) -> bool;

    /// PBKDF2-SHA-256 of a passphrase. A key is used as it is.
    fn derive<'a>(&'a self, salt: &'a [u8], iterations: u32) -> LocalBoxFuture<'a, Result<Rc<dyn Cipher>>>;

    fn import<'a>(&'a self, key: &'a [u8]) -> LocalBoxFuture<'a, Result<Rc<dyn Cipher>>>;

    /// Fit for keys.
    fn random(&self, len: usize) -> Vec<u8>;

    /// Puts an encrypted file segment in the form that the host stores best.
    fn blob(&self, bytes: Vec<u8>) -> Rc<dyn Blob>;
}

pub struct Encryption {
    inner: Rc<dyn Backend>,
    secret: RefCell<Option<Rc<dyn Secret>>>,
    /// Outlasts its connection, since the passphrase that opened it may be changed by another tab.
    data_key: RefCell<Option<Rc<DataKey>>>,
    /// Whether this connection has shown that storage is encrypted with `data_key`, or is plain if there is no secret.
    is_settled: Cell<bool>,
    connections: Cell<u64>,
    /// The key record that our secret was last tried on, and what came of it. Each try is slow by design.
    last_try: RefCell<Option<(KeyRecord, Result<Rc<DataKey>>)>>,
    changing: Mutex<()>,
}

impl Encryption {
    pub fn new(inner: Rc<dyn Backend>, secret: Option<Rc<dyn Secret>>) -> Encryption {
        Encryption {
            inner,
            secret: RefCell::new(secret),
            data_key: RefCell::default(),
            is_settled: Cell::new(false),
            connections: Cell::new(0),
            last_try: RefCell::default(),
            changing: Mutex::new(()),
        }
    }

    /// Fails unless our secret would open the database now.
    pub async fn check_secret(&self) -> Result<()> {
        let _changing = self.changing.lock().await;
        let Some(record) = KeyRecord::read(&*self.inner).await? else { return Ok(()) };
        self.unlock(&record).await.map(drop)
    }

    /// Wraps the data key anew, provided that our secret is still the one in force. No other record changes.
    pub async fn change_secret(&self, new: Rc<dyn Secret>) -> Result<()> {
        if self.secret.borrow().is_none() {
            bail!(NotEncrypted, "this database is not encrypted; copy its data into one opened with a passphrase");
        }
        self.establish().await?;
        let _changing = self.changing.lock().await;
        loop {
            let current = KeyRecord::read(&*self.inner).await?.ok_or_else(reconnected)?;
            let data_key = self.unlock(&current).await?.ok_or_else(reconnected)?;
            let connection = self.connections.get();
            let next = KeyRecord::wrapping(&data_key, &*new, current.generation + 1).await?;
            self.check_connection(connection)?;
            match next.add(&*self.inner).await {
                Ok(Outcome::Won) => {
                    self.secret.replace(Some(new));
                    self.last_try.replace(Some((next, Ok(data_key))));
                    return Ok(());
                }
                Ok(Outcome::Lost) => {}
                Err(error) if error.code() == Code::StorageDisconnected => {
                    bail!(UnknownCommitResult, "either the old or the new secret now opens this database: {error}")
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The data key, or `None` if neither side has a secret.
    async fn unlock(&self, record: &KeyRecord) -> Result<Option<Rc<DataKey>>> {
        let secret = self.secret.borrow().clone();
        let Some(secret) = secret else { return record.expect_plain().map(|()| None) };
        if let Some((_, outcome)) = self.last_try.borrow().as_ref().filter(|(tried, _)| tried == record) {
            return outcome.clone().map(Some);
        }
        let outcome = record.unwrap(&*secret).await;
        if outcome.as_ref().err().is_none_or(|error| error.code() == Code::WrongKey) {
            self.last_try.replace(Some((record.clone(), outcome.clone())));
        }
        outcome.map(Some)
    }

    /// Goes by the stored key record. Says whether there is one.
    async fn settle(&self) -> Result<bool> {
        let _changing = self.changing.lock().await;
        if self.is_settled.get() {
            return Ok(true);
        }
        let connection = self.connections.get();
        let Some(record) = KeyRecord::read(&*self.inner).await? else { return Ok(false) };
        if !self.data_key.borrow().as_ref().is_some_and(|key| record.holds(key)) {
            let data_key = self.unlock(&record).await?;
            self.data_key.replace(data_key);
        }
        self.check_connection(connection)?;
        self.is_settled.set(true);
        Ok(true)
    }

    /// Adds the key record if there is none. Of tabs that race, all go by the one that was stored.
    async fn establish(&self) -> Result<()> {
        while !self.settle().await? {
            let secret = self.secret.borrow().clone();
            let record = match secret {
                Some(secret) => {
                    let data_key = DataKey::generate(&*secret).await?;
                    let record = KeyRecord::wrapping(&data_key, &*secret, 0).await?;
                    self.last_try.replace(Some((record.clone(), Ok(data_key))));
                    record
                }
                None => KeyRecord::plain(),
            };
            record.add(&*self.inner).await?;
        }
        Ok(())
    }

    /// Storage may have been cleared between two connections, so nothing that began on one may end on the next.
    fn check_connection(&self, connection: u64) -> Result<()> {
        if self.connections.get() == connection { Ok(()) } else { Err(reconnected()) }
    }

    /// What to decrypt with, given that storage has records, which do or do not look encrypted.
    async fn key_for_reading(&self, look_encrypted: bool) -> Result<Option<Rc<DataKey>>> {
        let has_secret = self.secret.borrow().is_some();
        if self.is_settled.get() || (!has_secret && !look_encrypted) {
            // Opening a plain database thus costs no read of its key record.
            self.is_settled.set(true);
        } else if !self.settle().await? {
            let lost = damaged("the record that holds the encryption key is missing");
            return Err(if look_encrypted { lost } else { key_record::not_encrypted() });
        }
        Ok(self.data_key.borrow().clone())
    }

    async fn read_decrypted(&self, keys: Vec<Key>) -> Result<Vec<Option<Record>>> {
        let mut records = self.inner.read(keys.clone()).await?;
        if records.iter().all(Option::is_none) {
            return Ok(records);
        }
        let Some(data_key) = self.key_for_reading(true).await? else { return Ok(records) };
        let mut running = Vec::new();
        for (key, record) in keys.iter().zip(&mut records) {
            let Some(record) = record else { continue };
            let sealed = take_bytes(record).await?;
            running.push((decrypt(&data_key, key, &sealed), record));
        }
        for (plain, record) in running {
            *record = Record::Bytes(plain.await?);
        }
        Ok(records)
    }

    async fn scan_decrypted(&self, range: Range<Key>) -> Result<Vec<Keyed>> {
        let mut records = self.inner.scan(range).await?;
        if records.is_empty() {
            return Ok(records);
        }
        // An empty record stands for one that was lost, and gives no reason to doubt the secret.
        let look_encrypted = records.iter().any(|(_, bytes)| bytes.starts_with(&HEADER))
            || (self.secret.borrow().is_some() && records.iter().all(|(_, bytes)| bytes.is_empty()));
        let Some(data_key) = self.key_for_reading(look_encrypted).await? else { return Ok(records) };
        let running: Vec<_> = records.iter().map(|(key, sealed)| decrypt(&data_key, key, sealed)).collect();
        for ((_, bytes), plain) in records.iter_mut().zip(running) {
            *bytes = plain.await?;
        }
        Ok(records)
    }

    async fn write_encrypted(&self, mut batch: Batch) -> Result<Outcome> {
        // Deleting needs no key, and must work on a full disk.
        if batch.puts.is_empty() && batch.fence.is_none() {
            return self.inner.write(batch).await;
        }
        let connection = self.connections.get();
        self.establish().await?;
        let (data_key, secret) = (self.data_key.borrow().clone(), self.secret.borrow().clone());
        if let (Some(data_key), Some(secret)) = (data_key, secret) {
            let (mut puts, mut adds) = (Vec::new(), Vec::new());
            for (key, record) in &mut batch.puts {
                let plain = take_bytes(record).await?;
                puts.push((data_key.cipher.encrypt(&HEADER, &plain, key), record));
            }
            for (key, bytes) in batch.fence.iter_mut().flat_map(|fence| &mut fence.adds) {
                adds.push((data_key.cipher.encrypt(&HEADER, bytes, key), bytes));
            }
            for (sealed, record) in puts {
                *record = match (sealed.await?, &*record) {
                    (sealed, Record::Bytes(_)) => Record::Bytes(sealed),
                    (sealed, Record::Blob(_)) => Record::Blob(secret.blob(sealed)),
                };
            }
            for (sealed, bytes) in adds {
                *bytes = sealed.await?;
            }
        }
        self.check_connection(connection)?;
        self.inner.write(batch).await
    }
}

async fn take_bytes(record: &mut Record) -> Result<Vec<u8>> {
    match record {
        Record::Bytes(bytes) => Ok(std::mem::take(bytes)),
        Record::Blob(blob) => blob.read().await,
    }
}

/// What is not authentic comes back empty. Its reader then finds it damaged, and its neighbours are unharmed.
fn decrypt(data_key: &DataKey, key: &[u8], record: &[u8]) -> impl Future<Output = Result<Vec<u8>>> + use<> {
    let running = data_key.cipher.decrypt(record.strip_prefix(&HEADER).unwrap_or_default(), key);
    async { Ok(running.await?.unwrap_or_default()) }
}

fn reconnected() -> Error {
    error!(StorageDisconnected, "the connection to storage was lost")
}

impl Backend for Encryption {
    fn open(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.connections.set(self.connections.get() + 1);
            self.is_settled.set(false);
            self.inner.open().await?;
            if self.secret.borrow().is_some() {
                self.settle().await?;
            }
            Ok(())
        })
    }

    fn is_open(&self) -> bool {
        self.inner.is_open()
    }

    fn close(&self) {
        self.inner.close();
    }

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>> {
        if self.secret.borrow().is_none() { self.inner.read(keys) } else { Box::pin(self.read_decrypted(keys)) }
    }

    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>> {
        Box::pin(self.scan_decrypted(range))
    }

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        if self.is_settled.get() && self.secret.borrow().is_none() {
            return self.inner.write(batch);
        }
        Box::pin(self.write_encrypted(batch))
    }
}
