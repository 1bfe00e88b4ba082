package kubelet

import (
	"context"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// podRange is reserved for benchmarks (RFC 2544). A loopback address cannot
// become an endpoint.
var podRange = netip.MustParsePrefix("198.18.0.0/15")

// addressPool hands out pod addresses. Its zero value is ready to use.
type addressPool struct {
	mu       sync.Mutex
	last     netip.Addr
	released []string
}

// take reuses addresses only once the range has run out, and returns "" if
// every one is in use.
func (p *addressPool) take() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.IsValid() {
		p.last = podRange.Addr()
	}
	if next := p.last.Next(); podRange.Contains(next) {
		p.last = next
		return next.String()
	}
	if len(p.released) == 0 {
		return ""
	}
	address := p.released[0]
	p.released = p.released[1:]
	return address
}

func (p *addressPool) release(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if address != "" {
		p.released = append(p.released, address)
	}
}

// syncLoadBalancer gives a Service a loopback address at which nothing answers.
// It ends as the cluster IP does, and so needs no allocator.
func (s *simulator) syncLoadBalancer(ctx context.Context, name cache.ObjectName) (time.Duration, error) {
	service, err := s.informers.Core().V1().Services().Lister().Services(name.Namespace).Get(name.Name)
	if err != nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return 0, err
	}
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil {
		return 0, err
	}
	bytes := clusterIP.As16()
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
		{IP: netip.AddrFrom4([4]byte{127, 97, bytes[14], bytes[15]}).String()},
	}
	_, err = s.client.CoreV1().Services(name.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return 0, err
}
