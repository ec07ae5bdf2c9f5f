//! Bank names, read as `facility:repo[@cluster]`.

/// The part before the colon. A name without one is its own facility.
pub fn facility(bank: &str) -> &str {
    bank.split_once(':').map_or(bank, |(facility, _)| facility)
}

/// Whether the bank is its facility's `default` repo.
pub fn is_default_repo(bank: &str) -> bool {
    bank.split_once(':').is_some_and(|(_, rest)| rest.split('@').next() == Some("default"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_the_colon() {
        assert_eq!(["a:b@c", "a@c", "a"].map(facility), ["a", "a@c", "a"]);
        let banks = ["a:default", "a:default@c", "a:defaults", "default"];
        assert_eq!(banks.map(is_default_repo), [true, true, false, false]);
    }
}
