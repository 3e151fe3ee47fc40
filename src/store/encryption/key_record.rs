//! The key record: whether a database is encrypted and, if it is, its data key wrapped by the user's secret.
//!
//! It has a checksum, which is how a wrong secret is told from damage. Each change of secret adds the next generation
//! under the same fence as a revision, so that of two changes at once only one succeeds.

use std::rc::Rc;

use super::{Cipher, Secret};
use crate::error::{Error, Result};
use crate::store::bytes::{Reader, put_counted, put_varint};
use crate::store::record::{self, Kind, damaged, key_record_key, newer_format};
use crate::store::{Backend, Batch, Durability, Fence, Outcome};
use crate::{bail, error};

const PLAIN: u8 = 0;
const BY_PASSPHRASE: u8 = 1;
const BY_KEY: u8 = 2;

/// OWASP's figure for PBKDF2-SHA-256. It is stored, so a later release can raise it.
const ITERATIONS: u32 = 600_000;
/// More would look like a hang.
const MAX_ITERATIONS: u32 = 50_000_000;

const KEY_BYTES: usize = 32;
const SALT_BYTES: usize = 16;
const ID_BYTES: usize = 16;

/// Encrypts every other record, for the life of the database.
pub struct DataKey {
    id: Vec<u8>,
    bytes: Vec<u8>,
    pub cipher: Rc<dyn Cipher>,
}

impl DataKey {
    pub async fn generate(secret: &dyn Secret) -> Result<Rc<DataKey>> {
        DataKey::import(secret, secret.random(ID_BYTES), secret.random(KEY_BYTES)).await
    }

    async fn import(secret: &dyn Secret, id: Vec<u8>, bytes: Vec<u8>) -> Result<Rc<DataKey>> {
        let cipher = secret.import(&bytes).await?;
        Ok(Rc::new(DataKey { id, bytes, cipher }))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct KeyRecord {
    pub generation: u64,
    method: u8,
    iterations: u32,
    salt: Vec<u8>,
    key_id: Vec<u8>,
    wrapped: Vec<u8>,
}

impl KeyRecord {
    pub fn plain() -> KeyRecord {
        KeyRecord { method: PLAIN, ..KeyRecord::default() }
    }

    pub async fn wrapping(key: &DataKey, secret: &dyn Secret, generation: u64) -> Result<KeyRecord> {
        let (method, iterations, salt) = match secret.is_passphrase() {
            true => (BY_PASSPHRASE, ITERATIONS, secret.random(SALT_BYTES)),
            false => (BY_KEY, 0, Vec::new()),
        };
        let wrapped = secret.derive(&salt, iterations).await?.encrypt(&[], &key.bytes, &key.id).await?;
        Ok(KeyRecord { generation, method, iterations, salt, key_id: key.id.clone(), wrapped })
    }

    pub async fn unwrap(&self, secret: &dyn Secret) -> Result<Rc<DataKey>> {
        let needed = self.needs().ok_or_else(not_encrypted)?;
        if secret.is_passphrase() != (self.method == BY_PASSPHRASE) {
            bail!(WrongKey, "this database opens only with its {needed}");
        }
        let cipher = secret.derive(&self.salt, self.iterations).await?;
        let bytes = cipher.decrypt(&self.wrapped, &self.key_id).await?;
        let bytes = bytes.ok_or_else(|| error!(WrongKey, "that is not this database's {needed}"))?;
        DataKey::import(secret, self.key_id.clone(), bytes).await
    }

    pub fn expect_plain(&self) -> Result<()> {
        let Some(needed) = self.needs() else { return Ok(()) };
        bail!(KeyRequired, "this database is encrypted; open it with {{ {needed} }}")
    }

    pub fn holds(&self, key: &DataKey) -> bool {
        self.key_id == key.id
    }

    /// The option of `open()` that unlocks it.
    fn needs(&self) -> Option<&'static str> {
        (self.method != PLAIN).then_some(if self.method == BY_PASSPHRASE { "passphrase" } else { "key" })
    }

    /// The newest generation.
    pub async fn read(backend: &dyn Backend) -> Result<Option<KeyRecord>> {
        let Some((key, sealed)) = backend.scan(key_record_key(0)..key_record_key(u64::MAX)).await?.pop() else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        record::unseal(&key, &sealed, &mut bytes)?;
        if let Some(method) = bytes.first().filter(|method| **method > BY_KEY) {
            return Err(newer_format(format_args!("encryption method {method}")));
        }
        let record = KeyRecord::decode(record::number_in(&key), &mut Reader(&bytes));
        record.map(Some).ok_or_else(|| damaged("the key record is malformed"))
    }

    fn decode(generation: u64, reader: &mut Reader) -> Option<KeyRecord> {
        Some(KeyRecord {
            generation: Some(generation).filter(|generation| *generation < u64::MAX - 2)?,
            method: reader.number()?,
            iterations: reader.number().filter(|iterations| *iterations <= MAX_ITERATIONS)?,
            salt: reader.counted()?.to_vec(),
            key_id: reader.counted()?.to_vec(),
            wrapped: reader.counted()?.to_vec(),
        })
    }

    /// Stores this generation in place of the earlier ones, unless it or a later one is there.
    pub async fn add(&self, backend: &dyn Backend) -> Result<Outcome> {
        let mut bytes = vec![self.method];
        put_varint(&mut bytes, self.iterations.into());
        [&self.salt, &self.key_id, &self.wrapped].into_iter().for_each(|field| put_counted(&mut bytes, field));
        let below = |generation| Batch {
            deletes: (generation > 0).then(|| key_record_key(0)..key_record_key(generation)).into_iter().collect(),
            durability: Durability::Strict,
            ..Batch::default()
        };
        let fence = Fence {
            adds: vec![record::seal(Kind::Key, &bytes, 0, key_record_key(self.generation))],
            vacant: key_record_key(self.generation + 1)..key_record_key(u64::MAX),
        };
        let outcome = backend.write(Batch { fence: Some(fence), ..below(self.generation) }).await?;
        if outcome == Outcome::Lost {
            // Losing to a later generation stores ours all the same, and it wraps the data key for a refused secret.
            backend.write(below(KeyRecord::read(backend).await?.map_or(0, |newest| newest.generation))).await?;
        }
        Ok(outcome)
    }
}

pub fn not_encrypted() -> Error {
    error!(NotEncrypted, "this database is not encrypted; open it without a passphrase or key")
}
