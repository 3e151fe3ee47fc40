//! Migrations, and keeping code from writing data of a schema version that it was not written for.
//!
//! A migration is a transaction whose commit also stores its number. Its snapshot would miss a document that older
//! code inserted meanwhile, so it first stores a claim, under which other writes are refused. The claim lapses unless
//! it is renewed. Whoever then writes takes it away, and the migration's commit fails and has to start again.
//!
//! Since nothing else changes under the claim, the migration's work need not be made again at the commit, as other
//! transactions' is. It goes to a staged draft, whose pages are stored as they fill and then adopted all at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Engine;
use super::call::Call;
use super::cursors::{Batching, Listed, first_batch};
use super::dispatch::{self, Handler};
use super::transaction::not_allowed;
use crate::catalog::Schema;
use crate::error::{Code, Error, Result};
use crate::store::{Draft, View};
use crate::value::{Fields, Writer, is_among};
use crate::{bail, error};

/// A claim that seems to last longer was made before the clock was set back.
const LONGEST_CLAIM_MILLIS: i64 = 60_000;

/// Writes that touch none of the app's data, and the one that mends the page with the version.
const ALWAYS_ALLOWED: &[&str] = &["claimMigration", "startWatch", "abortUpload", "repairDatabase"];

/// The writes that a migration may make. The others are about storage, history or sync, and not about data.
const MIGRATING_WRITES: &str = "insert update delete batchWrite findAndModify aggregate putFilePart abortUpload \
    deleteFile create drop dropDatabase renameCollection collMod createIndexes dropIndexes reIndex beginRehearsal endRehearsal reconcileMigration";

type Listener = Rc<dyn Fn(Error)>;

#[derive(Default)]
pub struct Versions {
    /// For commands without a `codeVersion`: what this engine first found, or the newest that code here has named.
    assumed: Cell<Option<i64>>,
    on_outdated_write: RefCell<Option<Listener>>,
}

impl Engine {
    /// Tells `listener` of each write that is refused for its version. It must not call the engine before it returns.
    pub fn on_outdated_write(&self, listener: Listener) {
        self.versions.on_outdated_write.replace(Some(listener));
    }
}

impl Versions {
    pub(super) fn has_looked(&self) -> bool {
        self.assumed.get().is_some()
    }

    pub(super) async fn look(&self, view: &View) -> Result<Schema> {
        let schema = Schema::of(view).await?;
        self.assumed.set(self.assumed.get().or(Some(schema.version)));
        Ok(schema)
    }

    fn assumed(&self) -> i64 {
        self.assumed.get().unwrap_or(0)
    }
}

fn is_claimed(schema: Schema, call: &Call) -> bool {
    schema.claim != 0 && (1..=LONGEST_CLAIM_MILLIS).contains(&schema.claimed_until.saturating_sub(call.context.now))
}

/// Runs the write that a command names, if its code may write.
pub async fn guarded(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    if !ALWAYS_ALLOWED.contains(&call.name) {
        admit(call, draft).await?;
    }
    let Handler::Write(write) = dispatch::handler(call.fields.doc)? else { bail!(InternalError, "not a write") };
    write(call, draft).await
}

/// Checks a write against the draft that it will be stored with. For a migration's commit, stores its number.
pub async fn admit(call: &Call<'_>, draft: &mut Draft) -> Result<()> {
    let versions = &call.engine.versions;
    let (schema, code) = (versions.look(draft).await?, call.fields.integer("codeVersion")?);
    let (stored, own) = (schema.version, code.unwrap_or(versions.assumed()));
    let next = if let Some(claim) = call.fields.integer("migrationClaim")? {
        if claim != schema.claim {
            return Err(taken_over());
        }
        own
    } else if stored > own || (stored < own && code.is_some()) {
        let error = match stored > own {
            true => {
                error!(SchemaVersion, "newer code has migrated the database from version {own} to {stored}; reload")
            }
            false => error!(StorageCleared, "the database was cleared, and its migrations have not run again yet"),
        };
        versions.on_outdated_write.borrow().iter().for_each(|listener| listener(error.clone()));
        return Err(error);
    } else if schema.claim == 0 {
        return Ok(());
    } else if is_claimed(schema, call) {
        bail!(SchemaVersion, "newer code is migrating the database from version {stored}; reload");
    } else {
        stored
    };
    Schema::at(next).save(draft).await
}

fn taken_over() -> Error {
    error!(WriteConflict, "another tab has written, or taken the migration over, while this one was stalled")
}

/// The draft for a migration that begins with `command`.
pub async fn stage(command: Fields<'_>, snapshot: View) -> Result<Draft> {
    let (claim, schema) = (command.need("migrationClaim", Fields::integer)?, Schema::of(&snapshot).await?);
    if claim == schema.claim && claim != 0 { Ok(schema.stage(snapshot)) } else { Err(taken_over()) }
}

/// Runs one command of a migration.
///
/// A migration also runs on a new install, where the collections that it was written for do not exist. Its author has
/// old data and would never see it fail there, so changing what is absent does nothing.
pub async fn run(call: &Call<'_>, handler: Handler, draft: &mut Draft) -> Result<Writer> {
    call.engine.migrating.note_command(call);
    let outcome = match handler {
        Handler::Read(read) => read(call, draft).await,
        Handler::Write(write) if is_among(MIGRATING_WRITES, call.name) => write(call, draft).await,
        _ => Err(not_allowed(call.name)),
    };
    // A command that changes one document is too short to look at the memory by itself.
    draft.breathe_and_spill().await?;
    match (outcome.as_ref().map_err(Error::code), call.name) {
        (Err(Code::NamespaceNotFound), "renameCollection" | "dropIndexes" | "collMod" | "reIndex") => Ok(Writer::new()),
        (Err(Code::NamespaceNotFound), "listIndexes") => {
            first_batch(call, draft, call.target()?, Listed::boxed(Vec::new()), Batching::default()).await
        }
        _ => outcome,
    }
}

/// The write that stores a migration's work, and its number.
pub async fn commit(call: &Call<'_>, draft: &mut Draft, staged: &Draft) -> Result<Writer> {
    admit(call, draft).await?;
    if !draft.adopt(staged) {
        bail!(WriteConflict, "another write came between the start of the migration and its commit");
    }
    // The migration may have added what expires.
    call.engine.expire_at(Some(0));
    Ok(Writer::new())
}

/// Gives the stored `version`, and the one that is `assumed` of commands that name none.
pub async fn version(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (versions, code) = (&call.engine.versions, call.allow(&[])?.integer("codeVersion")?);
    let schema = versions.look(view).await?;
    versions.assumed.set(versions.assumed.get().max(code));
    let mut reply = Writer::new();
    reply.field("version", schema.version).field("assumed", versions.assumed());
    Ok(reply)
}

/// Claims the migration that follows version `from`, for `millis`. Without `from`, renews a claim or, for 0, ends it.
pub async fn claim(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&["from", "millis"])?;
    let (claim, millis) = (fields.need(call.name, Fields::integer)?, fields.need("millis", Fields::integer)?);
    let schema = Schema::of(draft).await?;
    let from = fields.integer("from")?;
    let is_ours = match from {
        Some(from) => from == schema.version && !is_claimed(schema, call),
        None => claim == schema.claim,
    };
    if is_ours && from.is_some() {
        Schema::prepare_for_staging(draft);
    }
    if is_ours {
        let claimed_until = call.context.now + millis.clamp(0, LONGEST_CLAIM_MILLIS);
        Schema { claim: if millis > 0 { claim } else { 0 }, claimed_until, ..schema }.save(draft).await?;
    }
    let mut reply = Writer::new();
    reply.field("claimed", is_ours);
    Ok(reply)
}
