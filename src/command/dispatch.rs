//! Which function answers which command.

use futures_util::future::LocalBoxFuture;

use super::call::Call;
use super::{Reply, changes, engine, live, migration, reservation, streams, transaction};
use super::{
    aggregate, collections, cursors, expiry, explain, find, find_and_modify, gridfs, indexes, output, profile, repair,
    statistics, sync, write,
};
use crate::error;
use crate::error::{Error, Result};
use crate::store::{Draft, View};
use crate::value::{Doc, Writer, is_among, suggestion};

pub type Running<'a> = LocalBoxFuture<'a, Result<Writer>>;
pub type Read = for<'a> fn(&'a Call<'a>, &'a View) -> Running<'a>;
pub type Write = for<'a> fn(&'a Call<'a>, &'a mut Draft) -> Running<'a>;

#[derive(Clone, Copy)]
pub enum Handler {
    Read(Read),
    Write(Write),
    /// It acts on the engine itself, at the call, and needs no view.
    Control(fn(&Call) -> Result<LocalBoxFuture<'static, Reply>>),
}

macro_rules! commands {
    ($($kind:ident $name:literal => $function:path,)*) => {
        const NAMES: &[&str] = &[$($name,)*];

        fn named(name: &str) -> Option<Handler> {
            match name {
                $($name => Some(Handler::$kind(|call, target| Box::pin($function(call, target)))),)*
                "awaitLive" => Some(Handler::Control(live::await_live)),
                "stopLive" => Some(Handler::Control(|call| at_once(live::stop_live(call)))),
                "openStream" => Some(Handler::Control(|call| at_once(streams::open_stream(call)))),
                "closeStream" => Some(Handler::Control(|call| at_once(streams::close_stream(call)))),
                "killOp" => Some(Handler::Control(|call| at_once(engine::kill_operation(call)))),
                "commitTransaction" | "abortTransaction" => Some(Handler::Control(|call| at_once(transaction::refuse_outside(call)))),
                _ => None,
            }
        }
    };
}

commands! {
    Read "find" => find::find,
    Write "insert" => write::write,
    Write "update" => write::write,
    Write "delete" => write::write,
    Write "batchWrite" => write::write,
    Write "findAndModify" => find_and_modify::find_and_modify,
    Read "aggregate" => aggregate::aggregate,
    Read "getMore" => cursors::get_more,
    Read "killCursors" => cursors::kill_cursors,
    Read "search" => find::find,
    Read "count" => find::count,
    Read "distinct" => find::distinct,
    Read "explain" => explain::explain,
    Write "create" => collections::create,
    Write "drop" => collections::drop,
    Write "dropDatabase" => collections::drop_database,
    Write "renameCollection" => collections::rename,
    Write "collMod" => collections::modify,
    Read "listCollections" => collections::list,
    Write "createIndexes" => indexes::create,
    Write "dropIndexes" => indexes::drop,
    Write "reIndex" => indexes::rebuild,
    Read "listIndexes" => indexes::list,
    Read "ping" => statistics::ping,
    Read "collStats" => statistics::collection,
    Read "dbStats" => statistics::database,
    Read "validate" => repair::validate,
    Write "compact" => repair::compact,
    Write "repairDatabase" => repair::repair_database,
    Read "profile" => profile::configure,
    Write "deleteExpired" => expiry::delete_expired,
    Write "putFilePart" => gridfs::put_part,
    Write "abortUpload" => gridfs::abort_upload,
    Write "deleteFile" => gridfs::delete_file,
    Write "startWatch" => changes::start_watch,
    Write "forgetChanges" => changes::forget_changes,
    Read "readChanges" => changes::read_changes,
    Write "reserveCollections" => reservation::reserve,
    Read "schemaVersion" => migration::version,
    Write "claimMigration" => migration::claim,
    Read "readFile" => gridfs::read_file,
    Write "setSynced" => sync::configure,
    Read "syncState" => sync::state,
    Write "readOutbox" => sync::read_outbox,
    Write "sealOutbox" => sync::seal_outbox,
    Write "applyPage" => sync::apply_page,
    Write "applyChunks" => sync::apply_chunks,
    Read "listSync" => sync::list,
    Write "dismissSync" => sync::dismiss,
    Write "beginRehearsal" => sync::begin_rehearsal,
    Write "endRehearsal" => sync::end_rehearsal,
    Write "reconcileMigration" => sync::reconcile_migration,
}

fn at_once(body: Result<Writer>) -> Result<LocalBoxFuture<'static, Reply>> {
    Ok(Box::pin(std::future::ready(Reply::success(body?))))
}

pub fn handler(command: Doc) -> Result<Handler> {
    let name = command.first().map_or("", |first| first.name);
    if name == "aggregate" && aggregate::writes(command) {
        return Ok(Handler::Write(|call, draft| Box::pin(output::write(call, draft))));
    }
    named(name).ok_or_else(|| refusal(name))
}

fn refusal(name: &str) -> Error {
    let instead = if is_among("mapReduce mapreduce group eval", name) {
        "it runs JavaScript; use aggregate"
    } else if ["User", "Role", "sersInfo", "olesInfo"].iter().any(|word| name.contains(word))
        || is_among("authenticate saslStart logout", name)
    {
        "a database in the browser has no users; open it with a passphrase to protect it"
    } else if ["hard", "replSet", "Balancer", "balancer"].iter().any(|word| name.contains(word))
        || is_among("moveChunk moveRange split", name)
    {
        "satcheldb is not a cluster; shard and replicate the MongoDB server instead"
    } else if is_among("convertToCapped cloneCollectionAsCapped", name) {
        "create a capped collection and copy the documents into it"
    } else if name.contains("SearchIndex") {
        "use a text index, with $text or search()"
    } else {
        return error!(CommandNotFound, "no such command: '{name}'{}", suggestion(name, &mut NAMES.iter().copied()));
    };
    error!(CommandNotSupported, "the command '{name}' is not supported: {instead}")
}
