//! A cluster agent's answer to a request to join.

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;
use serde_json::Value as Json;

use crate::secrets;
use crate::syntax::args::items;

/// What we need of a cluster agent's v1 or v2 response. Its tokens and keys are not kept.
pub struct Response {
    pub(super) kubelet_args: String,
    pub(super) address: Option<String>,
    pub(super) cluster_cidr: Option<String>,
    pub(super) node_authorizer: bool,
}

impl Response {
    pub fn parse(source: &str, bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        // Read untyped, because serde's errors about types quote the value.
        let json: Json =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                anyhow!("{source} is not a whole JSON document in UTF-8 ({error}); fetch it again")
            })?;
        let field = |name: &str| match &json[name] {
            Json::String(text) if !text.trim().is_empty() => Ok(Some(text.clone())),
            Json::String(_) | Json::Null => Ok(None),
            _ => Err(anyhow!(
                "{source}: {name} is not a string; pass the agent's response unchanged"
            )),
        };
        if let Some(error) = field("error")? {
            bail!("the cluster refused the join: {}", secrets::text(&error));
        }
        let kubelet_args = field("kubelet_args")?;
        let cluster_cidr = field("cluster_cidr")?;
        let networks = cluster_cidr
            .iter()
            .flat_map(|list| list.split(','))
            .all(|text| text.parse::<IpNet>().is_ok());
        ensure!(
            networks,
            "{source}: cluster_cidr is not a list of networks; correct --cluster-cidr on the control plane"
        );
        Ok(Self {
            kubelet_args: kubelet_args.with_context(|| {
                format!("{source} has no kubelet_args; pass the agent's response")
            })?,
            address: field("hostname_override")?,
            cluster_cidr,
            node_authorizer: field("api_authz_mode")?
                .is_some_and(|modes| items(&modes).any(|mode| mode == "Node")),
        })
    }
}
