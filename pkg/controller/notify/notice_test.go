package notify

import (
	"strings"
	"testing"
	"time"

	atlassianv1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

func TestAnErrorStaysTextInSlack(t *testing.T) {
	before, after := &atlassianv1.CycleNodeRequest{}, &atlassianv1.CycleNodeRequest{}
	after.Namespace, after.Name, after.Status.Phase, after.Status.Message = "a", "b", atlassianv1.PhaseFailed, "<!channel> & <https://example.com|x>\nforged"
	n := requestNotice(before, after)
	n.Time = time.Unix(0, 0).UTC()
	want := "00:00:00 UTC CycleNodeRequest a/b has ended as Failed. Nodes replaced: 0. &lt;!channel&gt; &amp; &lt;https://example.com|x&gt; forged"
	if got := slackMessageOf(batch{Notices: []notice{*n}}); got != (slackMessage{Text: want}) || requestNotice(after, after) != nil {
		t.Errorf("got %+v", got)
	}
}

func TestTheBacklogIsBoundedAndKeepsLosses(t *testing.T) {
	b := &backlog{}
	b.add(notice{Kind: addressLost, Message: "lost"})
	for i := range 3 * maxBacklog {
		if b.add(notice{Kind: holderChanged}); i%400 == 0 {
			b.putBack(b.take())
		}
	}
	got := b.take()
	text := slackMessageOf(got).Text
	if len(got.Notices) != maxBacklog || got.Dropped != 2*maxBacklog+1 || !strings.Contains(text, "lost") || !strings.Contains(text, "And 1481 more") {
		t.Errorf("%d notices, %d dropped, and the text %s", len(got.Notices), got.Dropped, text)
	}
}
