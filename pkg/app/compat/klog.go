package compat

import "mooring.dev/mooring/pkg/app"

// klogFlags are those that klog adds to a program, besides -v and -vmodule, which Mooring has too.
// They say where to log. Mooring always logs to standard error, so it accepts them and does nothing.
type klogFlags struct {
	AddDirHeader       app.Bool `long:"add_dir_header" optional:"yes" optional-value:"true"`
	AlsoToStderr       app.Bool `long:"alsologtostderr" optional:"yes" optional-value:"true"`
	AlsoThreshold      string   `long:"alsologtostderrthreshold"`
	LegacyThreshold    app.Bool `long:"legacy_stderr_threshold_behavior" optional:"yes" optional-value:"true"`
	BacktraceAt        string   `long:"log_backtrace_at"`
	Dir                string   `long:"log_dir"`
	File               string   `long:"log_file"`
	FileMaxSize        uint64   `long:"log_file_max_size"`
	ToStderr           app.Bool `long:"logtostderr" optional:"yes" optional-value:"true"`
	OneOutput          app.Bool `long:"one_output" optional:"yes" optional-value:"true"`
	SkipHeaders        app.Bool `long:"skip_headers" optional:"yes" optional-value:"true"`
	SkipHeadersInFiles app.Bool `long:"skip_log_headers" optional:"yes" optional-value:"true"`
	StderrThreshold    string   `long:"stderrthreshold"`
}
