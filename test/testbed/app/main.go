// Command app is the application in the testbed's pods. It keeps sending to the partner, and answers what the partner sends.
// As sip-proxy it also takes calls, and on SIGTERM lets them finish. As "app client" it uses an egress gateway.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

const (
	partner, echoPort = "198.51.100.2:9000", ":7007"
	period            = 20 * time.Millisecond
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	if len(os.Args) > 1 && os.Args[1] == "client" {
		go useGateway(os.Args[2])
		<-stop
		return
	}
	socket := must(net.ListenPacket("udp4", echoPort))
	go echo(socket)
	go send(must(net.Dial("udp4", partner)))
	if filepath.Base(os.Args[0]) != "sip-proxy" {
		<-stop
		return
	}
	// With -nd, SIPp does not confirm the end of a call that it never knew.
	sipp := exec.Command("sipp", "-sn", "uas", "-i", "0.0.0.0", "-p", "5060", "-nd", "-nostdin")
	if err := sipp.Start(); err != nil {
		log.Fatal(err)
	}
	<-stop
	_ = sipp.Process.Signal(syscall.SIGUSR1)
	_ = sipp.Wait()
}

var began = time.Now()

// identity is the sender's name, the address that it believes it has, and what tells this process from its namesakes.
func identity() []byte {
	return fmt.Appendf(nil, "%s,%s,%d", must(os.Hostname()), os.Getenv("MOORING_ADDRESS"), began.UnixNano())
}

func send(partner net.Conn) {
	for message := identity(); ; time.Sleep(period) {
		_, _ = partner.Write(message)
	}
}

func echo(socket net.PacketConn) {
	for message, buffer := identity(), make([]byte, 64); ; {
		if _, from, err := socket.ReadFrom(buffer); err == nil {
			_, _ = socket.WriteTo(message, from)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
