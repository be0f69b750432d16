//! Webhooks as a real API server calls them. The program is `doorman`, with only the rights that it prints.

mod calls;
mod certificates;
mod embedding;
mod printing;
mod site;
mod upgrades;
