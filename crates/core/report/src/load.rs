//! Reads stored reports.

use crate::file::{self, InputError};
use crate::{Report, SCHEMA, older};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::path::Path;

impl Report {
    /// Reads a stored report.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        Self::parse(&file::read(path)?).map_err(|cause| InputError::new(path, cause))
    }

    /// Reads a stored report, or the lab's document that has one for each guest.
    pub fn load_all(path: &Path) -> Result<Vec<Self>, InputError> {
        #[derive(Deserialize)]
        struct OfTheLab<'a> {
            #[serde(borrow)]
            guests: Vec<&'a RawValue>,
        }
        let text = file::read(path)?;
        let texts = match serde_json::from_str::<OfTheLab>(&text) {
            Ok(document) => document.guests.into_iter().map(RawValue::get).collect(),
            Err(_) => vec![text.as_str()],
        };
        texts
            .into_iter()
            .map(|text| Self::parse(text).map_err(|cause| InputError::new(path, cause)))
            .collect()
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => format!("the report is truncated: {error}"),
            false => format!("not a pmucheck JSON report: {error}"),
        };
        let parsed = serde_json::from_str::<Self>(text);
        // A newer format may fail to parse for any reason, but the reason to give is that it is
        // newer.
        let schema = match &parsed {
            Ok(report) => Some(report.schema),
            Err(_) => serde_json::from_str(text).ok().map(|versioned: Versioned| versioned.schema),
        };
        if let Some(schema) = schema.filter(|schema| *schema > SCHEMA) {
            return Err(format!(
                "schema {schema} is newer than this pmucheck, which reads {SCHEMA}"
            ));
        }
        let mut report = parsed.map_err(explain)?;
        older::migrate(&mut report);
        let mut seen = HashSet::new();
        if let Some(twice) = report.cases.iter().find(|record| !seen.insert(&record.id)) {
            return Err(format!("{} is in the report twice", twice.id));
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HostSummary, Record, Verdict};
    use proptest::prelude::*;

    fn report(detail: &str) -> Report {
        Report {
            cases: vec![Record::new("a::b", Verdict::Fail, detail)],
            ..Report::new(HostSummary::default())
        }
    }

    #[test]
    fn a_newer_schema_is_named_even_if_nothing_else_parses() {
        assert!(
            Report::parse(r#"{"schema": 2, "cases": 7}"#)
                .unwrap_err()
                .contains("schema 2 is newer")
        );
    }

    #[test]
    fn a_repeated_id_is_refused() {
        let mut twice = report("");
        twice.cases.push(twice.cases[0].clone());
        assert_eq!(Report::parse(&twice.to_json()).unwrap_err(), "a::b is in the report twice");
    }

    proptest! {
        #[test]
        fn any_text_survives_storage(detail in "(?s).*") {
            prop_assert_eq!(Report::parse(&report(&detail).to_json()), Ok(report(&detail)));
        }
    }

    #[test]
    fn a_cut_is_always_noticed() {
        let json = report("x").to_json();
        for cut in 0..json.trim_end().len() {
            assert!(
                Report::parse(&json[..cut]).unwrap_err().contains("truncated"),
                "{}",
                &json[..cut]
            );
        }
    }
}
