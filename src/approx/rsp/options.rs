//! The options of approximate RSP.

use std::str::FromStr;

use crate::runtime::{Error, Result, choice, invalid_argument};

/// How an edge's GOP graph is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RSPMode {
    /// As `Subgraph`, but an edge that does not fit goes to a leaf copy of its farther end.
    Cover,
    /// The edges within the radius, nearest and strongest first, less those that would spoil GOP.
    Subgraph,
    /// A tree of faces, as many deep as the radius (the paper's I_max). For planar models only.
    Faces,
}

/// How a variable's marginal comes from those of its edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeMarginals {
    /// Their mean.
    Average,
    /// Their geometric mean, which minimises the summed divergence from them.
    Bethe,
    /// Their geometric mean, weighted by spanning-tree probabilities.
    TreeReweighted,
}

impl FromStr for RSPMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choice(
            "mode",
            &[
                ("cover", RSPMode::Cover),
                ("subgraph", RSPMode::Subgraph),
                ("faces", RSPMode::Faces),
            ],
            name,
        )
    }
}

impl FromStr for NodeMarginals {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choice(
            "node_marginals",
            &[
                ("average", NodeMarginals::Average),
                ("bethe", NodeMarginals::Bethe),
                ("trw", NodeMarginals::TreeReweighted),
            ],
            name,
        )
    }
}

/// Recursive sum-product: exact on a GOP model. On any other it gives approximate marginals, in
/// time linear in the number of edges, and no log Z.
#[derive(Clone, Debug, PartialEq)]
pub struct RSP {
    /// How an edge's GOP graph is built.
    pub mode: RSPMode,
    /// How far from the edge it reaches, in hops or in faces; `None` for no limit.
    pub radius: Option<usize>,
    /// The most nodes that it takes, nearest and strongest first; `None` for no limit.
    pub max_nodes: Option<usize>,
    /// How a variable's marginal comes from those of its edges.
    pub node_marginals: NodeMarginals,
}

impl Default for RSP {
    fn default() -> Self {
        RSP {
            mode: RSPMode::Cover,
            radius: Some(4),
            max_nodes: Some(128),
            node_marginals: NodeMarginals::Average,
        }
    }
}

impl RSP {
    pub(super) fn check(&self) -> Result<()> {
        if self.max_nodes.is_some_and(|nodes| nodes < 2) {
            Err(invalid_argument!("max_nodes must be at least 2"))
        } else {
            Ok(())
        }
    }

    /// The radius and the most nodes.
    pub(super) fn reach(&self) -> (usize, usize) {
        (self.radius.unwrap_or(usize::MAX), self.max_nodes.unwrap_or(usize::MAX))
    }
}
