package main

import (
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	// bank answers each connection with a line, and judge is inside the VPC.
	bank, judge = "198.51.100.2:443", "10.0.0.1:9001"
	patience    = 3 * time.Second
)

// useGateway opens 50 connections a second through a proxy, and reports when each began and how it ended.
func useGateway(proxy string) {
	report := must(net.Dial("udp4", judge))
	for began := range time.Tick(period) {
		go func() { _, _ = fmt.Fprintf(report, "%d %v", began.UnixNano(), callBank(proxy)) }()
	}
}

func callBank(proxy string) error {
	connection, err := net.DialTimeout("tcp4", proxy, patience)
	if err != nil {
		return err
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(patience))
	_, _ = fmt.Fprintf(connection, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", bank)
	answer, err := io.ReadAll(connection)
	if !strings.HasSuffix(string(answer), "welcome\n") {
		return fmt.Errorf("got %q and %w", answer, err)
	}
	return nil
}
