//! Reads a reply of the server: a header and then sections, which are BSON documents end to end.

use crate::bail;
use crate::command::call::Call;
use crate::error::{Error, Result};
use crate::value::{Doc, DocBuf, Fields, RawField, Value, Writer};

/// The command's attachment.
pub async fn attached(call: &Call<'_>) -> Result<Vec<u8>> {
    let [reply] = call.attachments else { bail!(BadValue, "{} needs one attachment", call.name) };
    reply.read().await
}

pub struct Section<'a> {
    /// All but `docs`.
    fields: DocBuf,
    pub docs: Vec<Doc<'a>>,
    /// MongoDB stores text that is not UTF-8. Each such document is here as `{ _id, bson }`, with what is wrong.
    pub unreadable: Vec<(DocBuf, Error)>,
}

impl<'a> Section<'a> {
    /// Takes the first of `bytes`.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Section<'a>> {
        let len = bytes.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
        let (mut fields, mut docs, mut unreadable) = (Writer::new(), Vec::new(), Vec::new());
        let section;
        (section, *bytes) = bytes.split_at(len.min(bytes.len()));
        for field in RawField::all(section)? {
            if field.name != b"docs" {
                field.copy_to(&mut fields)?;
                continue;
            }
            for item in RawField::all(field.payload)? {
                match Doc::checked(item.payload) {
                    Ok(doc) => docs.push(doc),
                    Err(error) => unreadable.push((stand_in(item.payload)?, error)),
                }
            }
        }
        Ok(Section { fields: fields.finish(), docs, unreadable })
    }

    pub fn fields(&self) -> Fields<'_> {
        Fields::new(self.fields.as_doc(), "the server's reply")
    }
}

fn stand_in(bytes: &[u8]) -> Result<DocBuf> {
    let mut doc = Writer::new();
    // An id that cannot be read either is named by its bytes.
    if let Some(id) = RawField::all(bytes)?.iter().find(|field| field.name == b"_id")
        && id.copy_to(&mut doc).is_err()
    {
        doc.field("_id", Value::Binary { subtype: 0x80, bytes: id.payload });
    }
    doc.field("bson", Value::Binary { subtype: 0, bytes });
    Ok(doc.finish())
}
