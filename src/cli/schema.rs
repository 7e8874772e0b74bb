//! `fusee schema`.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use fusee::tools::list_schemas;
use serde_json::Value;

/// Print the JSON Schemas of the tools' inputs and of the result's metadata
#[derive(clap::Args)]
pub struct Schema {
    /// Print only this one
    #[arg(value_parser = PossibleValuesParser::new(list_schemas().into_iter().map(|(name, _)| name)))]
    name: Option<String>,
}

impl Schema {
    pub fn run(self) -> io::Result<()> {
        let schemas = Value::from_iter(list_schemas());
        writeln!(io::stdout(), "{:#}", self.name.map_or(&schemas, |name| &schemas[name]))
    }
}
