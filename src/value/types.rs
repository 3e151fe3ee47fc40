//! The BSON types, and one decoded value that borrows from its document.

use super::{Decimal, Doc, Number};

macro_rules! types {
    ($($name:ident = $tag:literal $alias:literal,)*) => {
        /// The discriminant is the type's tag in BSON.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Type {
            $($name = $tag,)*
        }

        impl Type {
            pub const ALL: &[Type] = &[$(Type::$name,)*];

            #[inline(always)]
            pub fn from_tag(tag: u8) -> Option<Type> {
                static BY_TAG: [Option<Type>; 256] = {
                    let mut by_tag = [None; 256];
                    $(by_tag[$tag] = Some(Type::$name);)*
                    by_tag
                };
                BY_TAG[usize::from(tag)]
            }

            /// The name that `$type` uses.
            pub fn alias(self) -> &'static str {
                match self {
                    $(Type::$name => $alias,)*
                }
            }
        }
    };
}

types! {
    Double = 0x01 "double",
    String = 0x02 "string",
    Doc = 0x03 "object",
    Array = 0x04 "array",
    Binary = 0x05 "binData",
    Undefined = 0x06 "undefined",
    ObjectId = 0x07 "objectId",
    Bool = 0x08 "bool",
    Date = 0x09 "date",
    Null = 0x0A "null",
    Regex = 0x0B "regex",
    DbPointer = 0x0C "dbPointer",
    Code = 0x0D "javascript",
    Symbol = 0x0E "symbol",
    CodeWithScope = 0x0F "javascriptWithScope",
    Int32 = 0x10 "int",
    Timestamp = 0x11 "timestamp",
    Int64 = 0x12 "long",
    Decimal = 0x13 "decimal",
    MaxKey = 0x7F "maxKey",
    MinKey = 0xFF "minKey",
}

/// There is no `PartialEq`, because two kinds of equality matter: [`super::equal`] and [`Value::is_identical`].
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Double(f64),
    String(&'a str),
    Doc(Doc<'a>),
    /// A document whose field names are positions.
    Array(Doc<'a>),
    Binary {
        subtype: u8,
        bytes: &'a [u8],
    },
    Undefined,
    ObjectId(&'a [u8; 12]),
    Bool(bool),
    /// Milliseconds since the Unix epoch.
    Date(i64),
    Null,
    Regex {
        pattern: &'a str,
        options: &'a str,
    },
    DbPointer {
        namespace: &'a str,
        id: &'a [u8; 12],
    },
    Code(&'a str),
    Symbol(&'a str),
    CodeWithScope {
        code: &'a str,
        scope: Doc<'a>,
    },
    Int32(i32),
    /// Seconds in the high half, an increment in the low half.
    Timestamp(u64),
    Int64(i64),
    Decimal(Decimal),
    MaxKey,
    MinKey,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn kind(&self) -> Type {
        match self {
            Value::Double(_) => Type::Double,
            Value::String(_) => Type::String,
            Value::Doc(_) => Type::Doc,
            Value::Array(_) => Type::Array,
            Value::Binary { .. } => Type::Binary,
            Value::Undefined => Type::Undefined,
            Value::ObjectId(_) => Type::ObjectId,
            Value::Bool(_) => Type::Bool,
            Value::Date(_) => Type::Date,
            Value::Null => Type::Null,
            Value::Regex { .. } => Type::Regex,
            Value::DbPointer { .. } => Type::DbPointer,
            Value::Code(_) => Type::Code,
            Value::Symbol(_) => Type::Symbol,
            Value::CodeWithScope { .. } => Type::CodeWithScope,
            Value::Int32(_) => Type::Int32,
            Value::Timestamp(_) => Type::Timestamp,
            Value::Int64(_) => Type::Int64,
            Value::Decimal(_) => Type::Decimal,
            Value::MaxKey => Type::MaxKey,
            Value::MinKey => Type::MinKey,
        }
    }

    pub fn type_name(&self) -> &'static str {
        self.kind().alias()
    }

    #[inline]
    pub fn as_number(&self) -> Option<Number> {
        match *self {
            Value::Int32(n) => Some(Number::Int32(n)),
            Value::Int64(n) => Some(Number::Int64(n)),
            Value::Double(n) => Some(Number::Double(n)),
            Value::Decimal(n) => Some(Number::Decimal(n)),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Value::String(text) = *self { Some(text) } else { None }
    }

    pub fn as_doc(&self) -> Option<Doc<'a>> {
        if let Value::Doc(doc) = *self { Some(doc) } else { None }
    }

    pub fn as_array(&self) -> Option<Doc<'a>> {
        if let Value::Array(array) = *self { Some(array) } else { None }
    }

    /// MongoDB's truth: everything but false, null, undefined and zero.
    pub fn is_truthy(&self) -> bool {
        match self {
            Value::Bool(truth) => *truth,
            Value::Null | Value::Undefined => false,
            other => other.as_number().is_none_or(|number| !number.is_zero()),
        }
    }

    /// The same type and the same bytes, so that `1` differs from `1.0`.
    pub fn is_identical(&self, other: &Value) -> bool {
        match (*self, *other) {
            (Value::Doc(a), Value::Doc(b)) | (Value::Array(a), Value::Array(b)) => a == b,
            (Value::Double(a), Value::Double(b)) => a.to_bits() == b.to_bits(),
            (Value::Decimal(a), Value::Decimal(b)) => a.to_bytes() == b.to_bytes(),
            (Value::CodeWithScope { code: a, scope: x }, Value::CodeWithScope { code: b, scope: y }) => {
                a == b && x == y
            }
            (a, b) => a.kind() == b.kind() && super::equal(a, b, super::Collation::BINARY),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident,)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Value::$variant(value)
            }
        }
    )*};
}

conversions! {
    f64 => Double,
    &'a str => String,
    Doc<'a> => Doc,
    bool => Bool,
    i32 => Int32,
    i64 => Int64,
}

/// A count is an int where it fits, as in the server's replies.
impl From<u64> for Value<'_> {
    fn from(count: u64) -> Self {
        i32::try_from(count).map_or(Value::Int64(count as i64), Value::Int32)
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        (count as u64).into()
    }
}

impl From<Number> for Value<'_> {
    fn from(number: Number) -> Self {
        match number {
            Number::Int32(n) => Value::Int32(n),
            Number::Int64(n) => Value::Int64(n),
            Number::Double(n) => Value::Double(n),
            Number::Decimal(n) => Value::Decimal(n),
        }
    }
}
