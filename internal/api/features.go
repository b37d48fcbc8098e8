package api

import (
	"slices"

	"github.com/leveretmq/leveret/internal/admin"
)

// featureFlags are those that RabbitMQ 4.2 always has on. They switch nothing here,
// and are listed because clients, NServiceBus among them, take them for proof of a version.
var featureFlags = []string{
	"classic_mirrored_queue_version", "classic_queue_type_delivery_support", "direct_exchange_routing_v2",
	"drop_unroutable_metric", "empty_basic_get_metric", "feature_flags_v2", "implicit_default_bindings",
	"listener_records_in_ets", "maintenance_mode_status", "message_containers", "quorum_queue", "restart_streams",
	"stream_filtering", "stream_queue", "stream_sac_coordinator_unblock_group", "stream_single_active_consumer",
	"stream_update_config_command", "tracking_records_in_ets", "user_limits", "virtual_host_metadata",
}

// deprecatedFeatures are those that RabbitMQ is removing and that are accepted here.
var deprecatedFeatures = []string{"global_qos", "queue_master_locator", "transient_nonexcl_queues"}

func featureView(state, field, value string) view[string] {
	return view[string]{
		name: func(name *string) string { return *name },
		write: func(e *encoder, name *string) {
			e.text("name", *name)
			e.text("desc", "")
			e.text("doc_url", "")
			e.text("provided_by", "rabbit")
			e.text("state", state)
			e.text(field, value)
		},
	}
}

func listFeatureFlags(c *call) error {
	return featureView("enabled", "stability", "required").list(c, featureFlags, nil)
}

func listDeprecatedFeatures(c *call) error {
	return featureView("permitted", "deprecation_phase", "permitted_by_default").list(c, deprecatedFeatures, nil)
}

func listNothing(c *call) error { return view[string]{}.list(c, nil, nil) }

func enableFeatureFlag(c *call) error {
	err := c.actor.Require(admin.Administrator)
	if err == nil && !slices.Contains(featureFlags, c.name()) {
		err = admin.Invalidf("unsupported: there is no feature flag '%s'", c.name())
	}
	return c.done(err)
}
