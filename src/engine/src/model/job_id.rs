//! Job ids (RFC 19).

use serde::{Deserialize, Serialize};
use std::fmt;

const BASE58: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";

/// A job's id. It displays as F58 with the ASCII prefix, which every locale can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(pub u64);

impl JobId {
    /// Reads F58 with either prefix.
    pub fn from_f58(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(['f', 'ƒ']).filter(|d| !d.is_empty())?;
        let id = digits.bytes().try_fold(0u64, |id, digit| {
            let value = BASE58.iter().position(|&d| d == digit)?;
            id.checked_mul(58)?.checked_add(value as u64)
        });
        id.map(Self)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits: Vec<char> =
            std::iter::successors(Some(self.0), |&n| (n >= 58).then_some(n / 58))
                .map(|n| char::from(BASE58[(n % 58) as usize]))
                .collect();
        f.pad(&['f'].iter().chain(digits.iter().rev()).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f58_round_trips() {
        for (id, text) in [(0, "f1"), (57, "fz"), (58, "f21"), (u64::MAX, "fjpXCZedGfVQ")] {
            assert_eq!(JobId(id).to_string(), text);
            assert_eq!(JobId::from_f58(text), Some(JobId(id)));
        }
        assert_eq!(JobId::from_f58("ƒ21"), Some(JobId(58)));
    }

    #[test]
    fn other_text_is_no_id() {
        for text in ["", "f", "21", "f0", "fzzzzzzzzzzzz"] {
            assert_eq!(JobId::from_f58(text), None, "{text}");
        }
    }
}
