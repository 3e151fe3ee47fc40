//! Bytes to and from text, in the formats of `$convert`.

use base64ct::{Base64, Base64UrlUnpadded, Encoding};

pub const FORMATS: [&str; 6] = ["auto", "base64", "base64url", "hex", "utf8", "uuid"];
pub const UUID_SUBTYPE: u8 = 4;

/// Where a UUID's hyphens stand.
const HYPHENS: [usize; 4] = [8, 13, 18, 23];

pub fn encode(bytes: &[u8], format: &str, subtype: u8) -> Option<String> {
    match format {
        "auto" | "uuid" if subtype == UUID_SUBTYPE && bytes.len() == 16 => {
            let mut text = hex::encode(bytes);
            HYPHENS.into_iter().for_each(|position| text.insert(position, '-'));
            Some(text)
        }
        "auto" | "base64" => Some(Base64::encode_string(bytes)),
        "base64url" => Some(Base64UrlUnpadded::encode_string(bytes)),
        "hex" => Some(hex::encode(bytes).to_ascii_uppercase()),
        "utf8" => String::from_utf8(bytes.to_vec()).ok(),
        _ => None,
    }
}

pub fn decode(text: &str, format: &str) -> Option<Vec<u8>> {
    match format {
        "uuid" if text.len() == 36 && HYPHENS.iter().all(|&position| text.as_bytes()[position] == b'-') => {
            decode(&text.replace('-', ""), "hex").filter(|bytes| bytes.len() == 16)
        }
        "base64" => Base64::decode_vec(text).ok(),
        "base64url" => Base64UrlUnpadded::decode_vec(text.trim_end_matches('=')).ok(),
        "hex" => hex::decode(text).ok(),
        "utf8" => Some(text.into()),
        _ => None,
    }
}
