//! Commands that report on the database. Sizes are of the data before compression.

use super::call::Call;
use crate::catalog::Collection;
use crate::error::Result;
use crate::store::View;
use crate::value::Writer;

/// Getting a view has connected to storage, which is all that this asks.
pub async fn ping(_: &Call<'_>, _: &View) -> Result<Writer> {
    Ok(Writer::new())
}

fn scale(call: &Call) -> Result<u64> {
    Ok(call.allow(&["scale"])?.count("scale")?.unwrap_or(1).max(1))
}

fn index_bytes(view: &View, collection: &Collection) -> u64 {
    collection.indexes.iter().map(|index| view.bytes(index.tree)).sum()
}

pub async fn collection(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (name, scale) = (call.target()?, scale(call)?);
    let collection = call.collection(view, name).await?;
    let (mut count, mut size, mut indexed) = (0, 0, 0);
    if let Some(collection) = &collection {
        (count, size, indexed) = (collection.count(view), collection.size(view).await?, index_bytes(view, collection));
    }
    let indexes = collection.as_ref().map_or(&[][..], |collection| &collection.indexes);
    let mut reply = Writer::new();
    reply.field("ns", call.namespace(name).as_str()).field("count", count).field("size", size / scale);
    reply.field("avgObjSize", size / count.max(1)).field("nindexes", indexes.len());
    reply.field("totalIndexSize", indexed / scale).field("totalSize", (size + indexed) / scale);
    reply.begin_doc("indexSizes");
    indexes.iter().for_each(|index| _ = reply.field(&index.name, view.bytes(index.tree) / scale));
    let capped = collection.as_ref().and_then(|collection| collection.settings.capped);
    reply.end().field("scaleFactor", scale).field("capped", capped.is_some());
    if let Some(capped) = capped {
        reply.field("max", capped.documents % i32::MAX as u64).field("maxSize", capped.bytes / scale);
    }
    Ok(reply)
}

pub async fn database(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (scale, mut collections) = (scale(call)?, call.engine.catalog.all(view).await?);
    let views = collections.extract_if(.., |named| named.is_view()).count();
    let (mut count, mut size, mut indexes, mut indexed) = (0, 0, 0, 0);
    for collection in &collections {
        count += collection.count(view);
        size += collection.size(view).await?;
        indexes += collection.indexes.len();
        indexed += index_bytes(view, collection);
    }
    let mut reply = Writer::new();
    reply.field("db", call.engine.name.as_str()).field("collections", collections.len());
    reply.field("views", views).field("objects", count);
    reply.field("avgObjSize", size as f64 / count.max(1) as f64).field("dataSize", size / scale);
    reply.field("indexes", indexes).field("indexSize", indexed / scale).field("totalSize", (size + indexed) / scale);
    reply.field("scaleFactor", scale).field("cacheBytes", call.engine.store.memory());
    reply.field("openCursors", call.engine.cursors.count());
    Ok(reply)
}
