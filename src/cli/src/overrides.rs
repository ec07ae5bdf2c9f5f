//! The `--set KEY=VALUE` option.

use anyhow::{Context, Result};
use killbot_engine::Settings;
use killbot_engine::model::quoted;

pub fn apply(pairs: &[String], settings: &mut Settings) -> Result<()> {
    for pair in pairs {
        let malformed = || format!("--set: {} is not KEY=VALUE", quoted(pair));
        let (key, value) = pair.split_once('=').with_context(malformed)?;
        settings.set(key, &value.into()).context("--set")?;
    }
    settings.check_shares().context("--set")
}
