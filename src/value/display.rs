//! Values in error messages, in the shell's notation. Long ones are cut short.

use std::fmt::{self, Debug, Display, Formatter};

use super::{Doc, DocBuf, Value, ValueBuf};

const MAX_CHARS: usize = 200;
const MAX_FIELDS: usize = 20;

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Value::Double(n) => write!(f, "{n:?}"),
            Value::Int32(n) => write!(f, "{n}"),
            Value::Int64(n) => write!(f, "{n}"),
            Value::Decimal(n) => write!(f, "{n}"),
            Value::Bool(truth) => write!(f, "{truth}"),
            Value::String(text) | Value::Symbol(text) | Value::Code(text) | Value::CodeWithScope { code: text, .. } => {
                match text.char_indices().nth(MAX_CHARS) {
                    Some((end, _)) => write!(f, "\"{}…\"", &text[..end]),
                    None => write!(f, "\"{text}\""),
                }
            }
            Value::Doc(doc) => write_fields(f, doc, true),
            Value::Array(array) => write_fields(f, array, false),
            Value::Binary { subtype, bytes } => write!(f, "BinData({subtype}, {})", Hex(bytes)),
            Value::ObjectId(id) => write!(f, "ObjectId('{}')", Hex(id)),
            Value::DbPointer { namespace, id } => write!(f, "DBPointer('{namespace}', '{}')", Hex(id)),
            Value::Date(millis) => write!(f, "new Date({millis})"),
            Value::Timestamp(time) => write!(f, "Timestamp({}, {})", time >> 32, time as u32),
            Value::Regex { pattern, options } => write!(f, "/{pattern}/{options}"),
            Value::Undefined | Value::Null | Value::MinKey | Value::MaxKey => f.write_str(self.type_name()),
        }
    }
}

struct Hex<'a>(&'a [u8]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.iter().take(MAX_CHARS / 2).try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

fn write_fields(f: &mut Formatter, doc: Doc, named: bool) -> fmt::Result {
    let (open, close) = if named { ("{", "}") } else { ("[", "]") };
    f.write_str(open)?;
    for (position, element) in doc.iter().take(MAX_FIELDS + 1).enumerate() {
        f.write_str(if position == 0 { " " } else { ", " })?;
        match (position == MAX_FIELDS, named) {
            (true, _) => f.write_str("…")?,
            (false, true) => write!(f, "{}: {}", element.name, element.value())?,
            (false, false) => write!(f, "{}", element.value())?,
        }
    }
    write!(f, "{}{close}", if doc.is_empty() { "" } else { " " })
}

macro_rules! format_as_value {
    ($($trait:ident for $type:ty, $this:ident => $value:expr;)*) => {$(
        impl $trait for $type {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result {
                let $this = self;
                Display::fmt(&$value, f)
            }
        }
    )*};
}

format_as_value! {
    Debug for Value<'_>, value => value;
    Debug for ValueBuf, value => value.value();
    Display for Doc<'_>, doc => Value::Doc(*doc);
    Debug for Doc<'_>, doc => doc;
    Debug for DocBuf, doc => doc.as_doc();
}
