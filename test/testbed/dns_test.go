//go:build testbed

package testbed

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// checkIPName is the partner's.
const checkIPName = "checkip.amazonaws.com"

// serveDNS answers the pods' queries for Services, and for that name.
func (b *bed) serveDNS() {
	socket, err := net.ListenPacket("udp4", routerIP+":53")
	b.must(err)
	go func() {
		// As with a real cluster DNS, names outlast the API server.
		known := map[dnsmessage.Name]netip.Addr{}
		for buffer := make([]byte, 1500); ; {
			var message dnsmessage.Message
			size, from, err := socket.ReadFrom(buffer)
			if err != nil || message.Unpack(buffer[:size]) != nil || len(message.Questions) != 1 {
				continue
			}
			question := message.Questions[0]
			message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
			if !known[question.Name].IsValid() {
				known[question.Name] = b.lookUp(question.Name.String())
			}
			if ip := known[question.Name]; !ip.IsValid() {
				message.RCode = dnsmessage.RCodeNameError
			} else if question.Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: ip.As4()}}}
			}
			if answer, err := message.Pack(); err == nil {
				_, _ = socket.WriteTo(answer, from)
			}
		}
	}()
}

func (b *bed) lookUp(name string) (ip netip.Addr) {
	if name == checkIPName+"." {
		return netip.MustParseAddr(partnerIP)
	}
	if labels := strings.Split(strings.TrimSuffix(name, ".svc.cluster.local."), "."); len(labels) == 2 && labels[1] != "default" {
		if service, err := b.Kube.CoreV1().Services(labels[1]).Get(b.ctx, labels[0], metav1.GetOptions{}); err == nil {
			ip, _ = netip.ParseAddr(service.Spec.ClusterIP)
		}
	}
	return ip
}
