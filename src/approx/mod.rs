//! Approximate inference, for models too wide for the exact engine.

mod auto;
mod bp;
mod bucket;
mod covering_model;
mod descent;
mod edge_weights;
mod energy;
mod face;
mod factor_graph;
mod iteration;
mod mean_field;
mod pairwise_form;
mod pairwise_view;
mod potentials;
mod region;
mod rsp;
mod search;

pub use auto::Auto;
pub use bp::{LoopyBP, Schedule, TreeReweighted};
pub use bucket::MiniBucket;
pub use covering_model::covering_model;
pub use energy::{bethe_free_energy, energy_functional};
pub use face::FaceBP;
pub use iteration::{Control, Progress};
pub(crate) use iteration::{Limits, Outcome};
pub use mean_field::MeanField;
pub use pairwise_form::to_pairwise;
pub use region::{ClusterBP, RegionBP, RegionGraph, Separator, kikuchi_free_energy, region_graph};
pub use rsp::{NodeMarginals, RSP, RSPMode};
