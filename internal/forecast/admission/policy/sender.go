package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// controllers are the accounts in kube-system that act for each kind.
var controllers = map[string]string{
	"Deployment": "deployment-controller", "ReplicaSet": "replicaset-controller", "StatefulSet": "statefulset-controller", "DaemonSet": "daemon-set-controller",
	"Job": "job-controller", "ReplicationController": "replication-controller", "Pod": "ephemeral-volume-controller",
}

// account returns that of the controller which sends the request, or "". Without
// --use-service-account-credentials the controllers have none, and act as a user that nothing shows.
func (r Request) account() string {
	exists := func(name string) bool {
		return slices.ContainsFunc(r.Cluster.ServiceAccounts, func(a *corev1.ServiceAccount) bool { return a.Namespace == metav1.NamespaceSystem && a.Name == name })
	}
	if name := controllers[r.For]; name != "" && (exists(name) || !exists("default")) {
		return name
	}
	return ""
}

// sender has no name if it is not known.
func (r Request) sender() *user.DefaultInfo {
	if account := r.account(); account != "" {
		return &user.DefaultInfo{
			Name: serviceaccount.MakeUsername(metav1.NamespaceSystem, account), Groups: append(serviceaccount.MakeGroupNames(metav1.NamespaceSystem), user.AllAuthenticated),
		}
	}
	sender := &user.DefaultInfo{Extra: map[string][]string{}}
	if reader := r.Cluster.Reader; reader != nil && r.For == "" {
		sender.Name, sender.UID, sender.Groups = reader.Username, reader.UID, reader.Groups
		for key, values := range reader.Extra {
			sender.Extra[key] = values
		}
	}
	return sender
}
