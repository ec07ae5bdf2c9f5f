// SPDX-License-Identifier: LGPL-3.0-only

//! Tells a history's format from its first lines, and has that format's reader make its records.

pub mod foreign;
mod grid_engine;
mod jobcomp;
mod json;
mod lsf;
mod pairs;
mod pbs;
mod swf;
mod table;
mod tres;

use anyhow::Result;

use crate::trace::input::Text;
use crate::trace::record::{Records, Source};
use crate::trace::values::dates::Dates;
use table::Header;

pub enum Format {
    GridEngine,
    Jobcomp,
    Json,
    Lsf,
    Pbs,
    Swf,
    Table(Box<Header>),
}

impl Format {
    /// `fields`, if there are any, name the columns of a table.
    pub fn of(text: &mut Text, fields: &[String]) -> Result<Self> {
        let head = text.head()?;
        if json::recognizes(&head) {
            return Ok(Self::Json);
        }
        text.check_line_lengths()?;
        Ok(match () {
            () if !fields.is_empty() => Self::Table(Header::given(&head, fields)?.into()),
            () if lsf::recognizes(&head) => Self::Lsf,
            () if pbs::recognizes(&head) => Self::Pbs,
            () if jobcomp::recognizes(&head) => Self::Jobcomp,
            () if grid_engine::recognizes(&head) => Self::GridEngine,
            () => match Header::find(&head) {
                Err(_) if swf::recognizes(&head) => Self::Swf,
                header => Self::Table(header?.into()),
            },
        })
    }

    /// The most jobs that the text could hold.
    pub fn most_jobs(&self, text: &Text) -> u64 {
        match self {
            Self::Json => text.bytes / json::SHORTEST_JOB,
            _ => text.line_count,
        }
    }

    pub fn read(
        &self,
        text: &mut Text,
        dates: &mut Dates,
        records: &mut Records,
    ) -> Result<Source> {
        match self {
            Self::GridEngine => grid_engine::read(text, records),
            Self::Jobcomp => jobcomp::read(text, dates, records),
            Self::Json => json::read(text, records),
            Self::Lsf => lsf::read(text, records),
            Self::Pbs => pbs::read(text, records),
            Self::Swf => swf::read(text, records),
            Self::Table(header) => table::read(text, header, dates, records),
        }
    }
}
