package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// settleTime is how long pods get to match a scene, once its command has returned.
const settleTime = time.Minute

func (s *stage) pods(ctx context.Context, selector string) ([]corev1.Pod, error) {
	list, err := s.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

func version(pod corev1.Pod) string {
	image := pod.Spec.Containers[0].Image
	return image[strings.LastIndex(image, ":")+1:]
}

// versions counts pods by the tag of their image.
type versions map[string]int

// runs checks that these are an application's pods, and that all are Ready.
func runs(app string, want versions) step {
	return func(ctx context.Context, s *stage) error {
		got := versions{}
		err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, settleTime, true, func(ctx context.Context) (bool, error) {
			pods, err := s.pods(ctx, "app="+app)
			clear(got)
			for _, pod := range pods {
				if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].Ready {
					got[version(pod)]++
				} else {
					got["not ready"]++
				}
			}
			return maps.Equal(got, want), err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the pods of %s are %v, not %v", app, got, want)
		}
		return err
	}
}

// showPods lists each node with the pods that match the selector.
func showPods(selector string) step {
	return func(ctx context.Context, s *stage) error {
		nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods, err := s.pods(ctx, selector)
		if err != nil {
			return err
		}
		byNode := map[string][]string{}
		for _, pod := range pods {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod.Labels["app"]+":"+version(pod))
		}
		table := tabwriter.NewWriter(s.Out, 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, "\n  NODE\tZONE\tPODS")
		for _, node := range nodes.Items {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", node.Name, node.Labels[corev1.LabelTopologyZone], strings.Join(byNode[node.Name], " "))
		}
		return table.Flush()
	}
}
