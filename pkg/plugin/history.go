package plugin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // --timezone, on machines without a zone database

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/kube"
)

const timeLayout = "2006-01-02 15:04:05 -07:00"

type historyResult struct {
	Address string `json:"address"`
	// AskedFrom and AskedUntil are what --at was taken to mean.
	AskedFrom  time.Time `json:"askedFrom,omitzero"`
	AskedUntil time.Time `json:"askedUntil,omitzero"`
	// KnownSince is how far back the history reaches.
	KnownSince time.Time          `json:"knownSince"`
	Holders    []v1alpha1.Holding `json:"holders"`

	zone *time.Location
}

func (p *plugin) historyCommand() *cobra.Command {
	var at, zone string
	command := &cobra.Command{
		Use: "history IP", Short: "Show which nodes have held an address, or which one held it at a given time", Args: arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			ip, err := netip.ParseAddr(objectName(args[0]))
			if err != nil {
				return fmt.Errorf("%q is not an IP address; usage: %s", args[0], command.UseLine())
			}
			r := &historyResult{Address: ip.String()}
			if err := r.ask(at, command.Flags().Changed("at"), zone); err != nil {
				return err
			}
			record, err := p.mooring.MooringV1alpha1().PublicAddresses().Get(command.Context(), r.Address, metav1.GetOptions{})
			if kube.Gone(err) {
				return fmt.Errorf("%s is in no pool, so it has no history here; if it was in one, Mooring's log has each change of holder", ip)
			} else if err != nil {
				return err
			}
			r.answer(addressrecord.UnlessRestored(record))
			if err := p.out.print(r); err != nil || r.AskedFrom.IsZero() || !r.AskedUntil.Before(r.KnownSince) {
				return err
			}
			return fmt.Errorf("the history does not reach back that far: it begins at %s, and Mooring's log has the changes before that", r.show(r.KnownSince))
		},
	}
	command.Flags().StringVar(&at, "at", "", `A time or a day, such as "2026-12-22 14:30", "last tuesday" or "3h ago"`)
	command.Flags().StringVar(&zone, "timezone", "", "The zone of --at and of the output, such as UTC or Europe/Berlin; if empty, this machine's")
	return command
}

func (r *historyResult) ask(at string, given bool, zone string) (err error) {
	if zone = strings.TrimSpace(zone); strings.EqualFold(zone, "UTC") {
		zone = "UTC"
	}
	if r.zone, err = time.LoadLocation(cmp.Or(zone, "Local")); err != nil {
		return fmt.Errorf("--timezone: %q is no zone's name, such as UTC or Europe/Berlin; letter case matters", zone)
	}
	if !given {
		return nil
	}
	asked, err := parseTime(at, time.Now().In(r.zone))
	if err != nil {
		return err
	}
	if r.AskedFrom, r.AskedUntil, r.zone = asked.first, asked.last, asked.first.Location(); asked.first.After(time.Now()) {
		return fmt.Errorf("--at: %s is in the future", r.show(asked.first))
	}
	return nil
}

func (r *historyResult) answer(record *v1alpha1.PublicAddress) {
	r.Holders = append([]v1alpha1.Holding{}, addressrecord.StatusOf(record).Holdings()...)
	if r.KnownSince = cmp.Or(record.Status.Since.Time, time.Now()); len(r.Holders) > 0 {
		r.KnownSince = r.Holders[0].From.Time
	}
	if !r.AskedFrom.IsZero() {
		// The history's times are cut to whole seconds.
		r.Holders = slices.DeleteFunc(r.Holders, func(h v1alpha1.Holding) bool {
			return h.From.After(r.AskedUntil) || (!h.Until.IsZero() && h.Until.Time.Before(r.AskedFrom.Truncate(time.Second)))
		})
	}
}

func (r *historyResult) show(at time.Time) string { return at.In(r.zone).Format(timeLayout) }

func (r *historyResult) describe(p printer) {
	asked := !r.AskedFrom.IsZero()
	if asked {
		when := "At " + r.show(r.AskedFrom)
		if r.AskedUntil.After(r.AskedFrom) {
			when = "From " + r.show(r.AskedFrom) + " to " + r.show(r.AskedUntil)
		}
		p.line(when + ", in " + r.zoneName() + ":")
	}
	table(p, "FROM UNTIL NODE INSTANCE REASON", r.Holders, func(h v1alpha1.Holding) []string {
		until := "now"
		if !h.Until.IsZero() {
			until = r.show(h.Until.Time)
		}
		return []string{r.show(h.From.Time), until, h.NodeName, h.ProviderID, h.Reason}
	})
	for _, h := range r.Holders {
		if h.Lost {
			p.line(fmt.Sprintf("Something other than Mooring took it off node %s, shortly before %s. The cloud's audit log says what.", h.NodeName, r.show(h.Until.Time)))
		}
	}
	if asked && r.AskedUntil.Before(r.KnownSince) {
		return
	}
	switch partly := !asked || r.AskedFrom.Before(r.KnownSince); {
	case !partly && len(r.Holders) == 0:
		p.line("No node of this cluster held " + r.Address + " then.")
	case partly && len(r.Holders) == 0:
		p.line("No holder is on record, and the history reaches back only to " + r.show(r.KnownSince) + ".")
	case partly:
		p.line("The history reaches back only to " + r.show(r.KnownSince) + ".")
	}
}

func (r *historyResult) zoneName() string {
	switch abbreviation := r.AskedFrom.Format("MST"); r.zone.String() {
	case "Local":
		return "this machine's time zone (" + abbreviation + ")"
	case "":
		return "the time zone UTC" + r.AskedFrom.Format("-07:00")
	default:
		return "the time zone " + r.zone.String()
	}
}
