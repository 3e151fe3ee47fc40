//! What a command answers.

use std::rc::Rc;

use crate::error::{Code, Error};
use crate::store::Blob;
use crate::value::{Doc, DocBuf, Value, Writer};

pub struct Reply {
    pub body: DocBuf,
    /// File contents, which travel beside the BSON.
    pub attachments: Vec<Rc<dyn Blob>>,
}

impl Reply {
    pub fn success(mut body: Writer) -> Reply {
        body.field("ok", 1.0);
        Reply { body: body.finish(), attachments: Vec::new() }
    }

    /// `None` if the command succeeded.
    pub fn error_code(&self) -> Option<Code> {
        let Some(Value::Int32(number)) = self.body.as_doc().get("code") else { return None };
        Some(Code::from_number(number))
    }

    pub fn failure(error: &Error) -> Reply {
        Reply { body: DocBuf::build(|body| describe_error(body.field("ok", 0.0), error)), attachments: Vec::new() }
    }
}

pub fn describe_error(out: &mut Writer, error: &Error) {
    out.field("errmsg", error.message()).field("code", error.code().number());
    out.field("codeName", error.code().name().as_str());
    if let Some(label) = error.label() {
        out.begin_array("errorLabels").item(label).end();
    }
    if let Some(extra) = error.extra() {
        out.extend(Doc::trusted(extra));
    }
}
