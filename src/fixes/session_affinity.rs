use serde_json::Value;

use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding, ServicePatch};
use crate::kube::Role;
use crate::node::Node;
use crate::probe::{SERVICE_PATCH_COMMAND, affinity_patch};

pub const FIX: Fix = Fix {
    id: "session-affinity",
    summary: "Stop pinning clients to one API server",
    explanation: "With sessionAffinity: ClientIP on Service default/kubernetes, a pod keeps dialling an API server \
        that has died, and Kubernetes never resets the field. On a control plane with admin credentials, the fix sets \
        it to None and prints the command that reverses that.",
    needs: Attention::Setting,
    find,
};

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    const WHAT: &str = "Service default/kubernetes";
    if node.role == Role::Worker {
        return Vec::new();
    }
    let spec = match context.probe(node).map(|probe| probe.kubernetes_service()) {
        None => return vec![Finding::needs_live_node(WHAT)],
        Some(Err(why)) => return vec![Finding::unchecked(WHAT, why)],
        Some(Ok(spec)) if spec["sessionAffinity"] != "ClientIP" => return Vec::new(),
        Some(Ok(spec)) => spec,
    };
    let forward = affinity_patch("None", &Value::Null);
    let backward = affinity_patch("ClientIP", &spec["sessionAffinityConfig"]);
    let problem = format!(
        "{WHAT} has sessionAffinity: ClientIP, which keeps clients on an API server that has died"
    );
    let remedy = format!("set it to None (to reverse that: {SERVICE_PATCH_COMMAND} '{backward}')");
    let edit = Edit::Service(ServicePatch { forward, backward });
    vec![Finding::change(problem, remedy, vec![edit]).about(Fault::SessionAffinity)]
}
