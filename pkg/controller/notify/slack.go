package notify

import (
	"fmt"
	"slices"
	"strings"
)

// slackLines keeps a message readable, and within Slack's 40,000 characters.
const slackLines = 20

// slackEscapes are the characters with which Slack's mentions and links are written. A line end could forge a further notice.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\n", " ", "\r", " ")

// slackMessage is the body for an incoming webhook. Its switches are all sent as false.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	LinkNames   bool   `json:"link_names"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

func slackMessageOf(b batch) slackMessage {
	urgent := slices.DeleteFunc(slices.Clone(b.Notices), func(n notice) bool { return !n.urgent() })
	notices := slices.Concat(urgent, slices.DeleteFunc(slices.Clone(b.Notices), notice.urgent))
	var lines []string
	if b.Cluster != "" {
		lines = append(lines, "Cluster "+b.Cluster+":")
	}
	shown := min(len(notices), slackLines)
	for _, n := range notices[:shown] {
		lines = append(lines, n.Time.Format("15:04:05 MST ")+n.Message)
	}
	if more := len(notices) - shown + b.Dropped; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more. See kubectl mooring status.", more))
	}
	for i, line := range lines {
		lines[i] = slackEscapes.Replace(line)
	}
	return slackMessage{Text: strings.Join(lines, "\n")}
}
