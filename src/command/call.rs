//! One run of one command, and the parsing that commands share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Engine;
use super::live::Run;
use super::options::GENERIC_FIELDS;
use super::profile::Usage;
use crate::catalog::{Collection, CollectionWriter, Settings, Strictness, Written, check_name, check_writable_name};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::plan::{Hint, Query, Rows};
use crate::query::Filter;
use crate::store::{Blob, Draft, View};
use crate::value::{Collation, Doc, DocBuf, Fields, Value};
use crate::{error, expr};

pub struct Call<'a> {
    pub engine: &'a Rc<Engine>,
    /// The command's first field, such as `find`.
    pub name: &'a str,
    pub fields: Fields<'a>,
    /// Has the binary collation and no variables; see [`Call::context_for`].
    pub context: Context,
    pub attachments: &'a [Rc<dyn Blob>],
    pub reply_attachments: RefCell<Vec<Rc<dyn Blob>>>,
    pub usage: RefCell<Usage>,
    /// In a live query: where what the command reads is noted.
    pub live: Option<Rc<Run>>,
    /// In a transaction: where the documents that it changes are noted.
    pub journal: Option<Rc<RefCell<Vec<Written>>>>,
    /// The id of the cursor that the command has left open.
    pub opened_cursor: Cell<Option<i64>>,
}

impl<'a> Call<'a> {
    pub fn new(engine: &'a Rc<Engine>, command: Doc<'a>, attachments: &'a [Rc<dyn Blob>]) -> Call<'a> {
        let name = command.first().map_or("", |first| first.name);
        Call {
            engine,
            name,
            fields: Fields::new(command, name),
            context: Context::new(engine.store.host().clone()),
            attachments,
            reply_attachments: RefCell::default(),
            usage: RefCell::default(),
            live: None,
            journal: None,
            opened_cursor: Cell::new(None),
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.fields.get("txnNumber").is_some()
    }

    pub fn is_in_migration(&self) -> bool {
        self.fields.get("migrationClaim").is_some()
    }

    /// The command's fields, which must be among these or the generic ones.
    pub fn allow(&self, known: &[&str]) -> Result<Fields<'a>> {
        self.fields.allow(&[known, GENERIC_FIELDS])
    }

    /// The collection that the command's first field names.
    pub fn target(&self) -> Result<&'a str> {
        let value = self.fields.doc.get(self.name).unwrap_or(Value::Null);
        let name = value.as_str().ok_or_else(|| error!(InvalidNamespace, "{} needs a name, not {value}", self.name))?;
        check_name(name).map(|()| name)
    }

    pub fn writable_target(&self) -> Result<&'a str> {
        self.target().and_then(|name| check_writable_name(name).map(|()| name))
    }

    pub fn namespace(&self, collection: &str) -> String {
        [&self.engine.name, ".", collection].concat()
    }

    /// Fails if the name is a view's.
    pub async fn collection(&self, view: &View, name: &str) -> Result<Option<Rc<Collection>>> {
        let found = self.collection_or_view(view, name).await?;
        found.iter().try_for_each(|found| found.refuse_view()).map(|()| found)
    }

    pub async fn collection_or_view(&self, view: &View, name: &str) -> Result<Option<Rc<Collection>>> {
        self.note_read(name, None);
        self.engine.catalog.get(view, name).await
    }

    pub async fn existing_collection(&self, view: &View, name: &str) -> Result<Rc<Collection>> {
        self.collection(view, name).await?.ok_or_else(|| self.not_found(name))
    }

    /// The collection, which is made if this is its first write.
    pub async fn collection_to_write(&self, draft: &mut Draft, name: &str) -> Result<Rc<Collection>> {
        if let Some(collection) = self.collection(draft, name).await? {
            return Ok(collection);
        }
        // A migration names the options that the app declares, because some cannot be changed afterwards.
        let options = self.fields.doc("implicitOptions")?.and_then(|all| all.get(name)?.as_doc());
        let settings = options.map(|options| Settings::parse(Fields::new(options, name), &self.context));
        Box::pin(self.engine.catalog.create(draft, name, settings.transpose()?.unwrap_or_default())).await
    }

    pub fn not_found(&self, name: &str) -> Error {
        error!(NamespaceNotFound, "ns does not exist: {}", self.namespace(name))
    }

    /// The context with the command's `let`, and the collation in `statement` or else the collection's.
    pub fn context_for(&self, statement: Fields, collection: Option<&Collection>) -> Result<Context> {
        let collation = match statement.doc("collation")?.filter(|spec| !spec.is_empty()) {
            Some(spec) => Collation::parse(spec)?,
            None => collection.map_or(Collation::BINARY, |collection| collection.settings.collation),
        };
        let mut context = Context { collation, ..self.context.clone() };
        if let Some(definitions) = self.fields.doc("let")? {
            expr::define_variables(definitions, &mut context)?;
        }
        Ok(context)
    }

    /// For a live query: the answer depends on the documents that match `filter`, and on no others unless noted too.
    pub fn note_read(&self, collection: &str, filter: Option<&Filter>) {
        if let Some(run) = &self.live {
            run.note(collection, filter);
        }
    }

    /// Plans a query, and notes it for live queries, `$indexStats` and the profiler.
    pub async fn rows(&self, view: &View, collection: Rc<Collection>, query: Query) -> Result<Rows> {
        self.note_read(&collection.name, Some(&query.filter));
        self.engine.migrating.note_query(self, &collection.name);
        if let Some(run) = &self.live {
            self.arm_expiry(view, &collection).await?;
            if collection.is_synced {
                let expiry = Box::pin(collection.first_expiry_from(view, self.context.now + 1)).await?;
                run.note_expiry(expiry);
                self.engine.expire_at(expiry);
            }
        }
        let rows = Rows::plan(view, collection, query, self.context.now).await?;
        self.engine.profiler.note_plan(&rows, &mut self.usage.borrow_mut());
        Ok(rows)
    }

    /// A copy of the first document that a query finds.
    pub async fn first(&self, view: &View, collection: Rc<Collection>, query: Query) -> Result<Option<DocBuf>> {
        self.rows(view, collection, query).await?.first(view).await
    }

    pub async fn writer<'d>(&self, draft: &'d mut Draft, collection: Rc<Collection>) -> Result<CollectionWriter<'d>> {
        let mut writer = CollectionWriter::open(draft, collection, self.context.now).await?;
        writer.skips_validation = self.fields.loose_flag("bypassDocumentValidation")?;
        writer.journal = self.journal.clone();
        if writer.is_sent && self.is_in_migration() {
            // Every device runs a migration, so what it does must not add up on the server. Nor may a document from
            // the server make it fail: the device could neither open nor pull the mended one.
            (writer.is_sent, writer.skips_validation, writer.strictness) = (false, true, Strictness::IdOnly);
        }
        Ok(writer)
    }

    /// Call this after changing a collection, so that the timer learns of its next expiry.
    pub async fn arm_expiry(&self, view: &View, collection: &Collection) -> Result<()> {
        if collection.can_expire() {
            self.engine.expire_at(Box::pin(collection.next_deletion(view)).await?);
        }
        Ok(())
    }
}

/// The query of a command or statement: its filter, under the name that it has there, and its `hint` and `sort`.
pub fn parse_query(statement: Fields, filter_name: &str, context: &Context) -> Result<Query> {
    let filter = Filter::compile_query(statement.doc(filter_name)?.unwrap_or(Doc::EMPTY), context)?;
    let mut query = Query::new(filter, context.collation);
    query.hint = statement.get("hint").map(Hint::parse).transpose()?.flatten();
    if let Some(sort) = statement.doc("sort")? {
        query.sort_by(sort, context)?;
    }
    Ok(query)
}

/// The documents whose `field` equals `value`, whatever operators the value may look like.
pub fn where_equal(context: &Context, field: &str, value: Value) -> Result<Query> {
    let filter = DocBuf::build(|filter| _ = filter.begin_doc(field).field("$eq", value).end());
    Ok(Query::new(Filter::compile(filter.as_doc(), context)?, context.collation))
}
