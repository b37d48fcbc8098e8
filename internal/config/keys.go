package config

import (
	"math"
	"time"

	"github.com/leveretmq/leveret/frame"
)

// Parts that several patterns share.
const (
	anyTLS      = "{ssl_options,management.ssl,prometheus.ssl,web_stomp.ssl}"
	webListener = "{management,prometheus,web_stomp}"
	webTuning   = "{backlog,compress,idle_timeout,inactivity_timeout,request_timeout,shutdown_timeout,max_keepalive}"
	tlsTuning   = "{honor_cipher_order,honor_ecc_order,secure_renegotiate,client_renegotiation,log_alert,log_level,dh,dhfile,psk_identity,bypass_pem_cache}"
)

// keys sorts every key of RabbitMQ 4.2.5 and its bundled plugins. The first row that matches decides.
//
// In a pattern, * is any text and {a,b} is either word. A row honours its keys, or passes them over as
// tuning, or refuses them because they change access, where data goes or who can connect.
// To honour a refused key, move its pattern to the first part and give it an action.
var keys = []row{
	// Honoured.
	{"leveret.*", setOwnFlag},
	{"cluster_name", text(func(c *Config) *string { return &c.ClusterName })},

	{"{,stomp.,openwire.}listeners.{tcp,ssl}", setListener},
	{"{,stomp.,openwire.}listeners.{tcp,ssl}.*", addListener},
	{webListener + ".{tcp,ssl}.port management.listener.port web_stomp.port", setListenerPort},
	{webListener + ".{tcp,ssl}.ip management.listener.ip", setListenerIP},
	{"prometheus.tcp.listener web_stomp.{tcp,ssl}.listener", setListener},

	{anyTLS + ".certfile", tlsText(func(t *TLS) *string { return &t.CertFile })},
	{anyTLS + ".keyfile", tlsText(func(t *TLS) *string { return &t.KeyFile })},
	{anyTLS + ".cacertfile", tlsKey((*TLS).setCAFile)},
	{anyTLS + ".verify", tlsKey((*TLS).setVerify)},
	{anyTLS + ".fail_if_no_peer_cert", tlsKey((*TLS).setFailIfNoPeerCert)},
	{anyTLS + ".depth", tlsKey((*TLS).setDepth)},
	{anyTLS + ".reuse_sessions", tlsKey((*TLS).setReuseSessions)},
	{anyTLS + ".versions.*", tlsKey((*TLS).addVersion)},
	{anyTLS + ".ciphers.*", tlsKey((*TLS).addCipher)},

	{"auth_mechanisms.*", addMechanism},
	{"ssl_cert_login_from", word(func(c *Config) *bool { return &c.LoginFromCN }, map[string]bool{"common_name": true, "distinguished_name": false})},
	{"anonymous_login_user", text(func(c *Config) *string { return &c.AnonymousUser })},
	{"anonymous_login_pass", secret(func(c *Config) *string { return &c.AnonymousPassword })},
	{"stomp.default_user", text(func(c *Config) *string { return &c.StompUser })},
	{"stomp.default_pass", secret(func(c *Config) *string { return &c.StompPassword })},
	{"loopback_users", word(func(c *Config) *[]string { return &c.LoopbackUsers }, map[string][]string{"none": nil})},
	{"loopback_users.*", setLoopbackUser},
	{"default_vhost", text(func(c *Config) *string { return &c.Seed.VHost })},
	{"default_user", text(func(c *Config) *string { return &c.Seed.User })},
	{"default_pass", secret(func(c *Config) *string { return &c.Seed.Password })},
	{"default_user_tags.*", setDefaultUserTag},
	{"default_permissions.configure", text(func(c *Config) *string { return &c.Seed.Configure })},
	{"default_permissions.write", text(func(c *Config) *string { return &c.Seed.Write })},
	{"default_permissions.read", text(func(c *Config) *string { return &c.Seed.Read })},
	{"load_definitions management.load_definitions definitions.local.path", setDefinitions},
	{"definitions.skip_if_unchanged", boolean(func(c *Config) *bool { return &c.SkipUnchangedDefinitions })},

	{"heartbeat", number(0, math.MaxUint16, func(c *Config, n int64) { c.Heartbeat = time.Duration(n) * time.Second })},
	{"channel_max", number(0, math.MaxUint16, (*Config).setChannelMax)},
	{"frame_max", number(frame.MinFrameMax, 128<<20, func(c *Config, n int64) { c.FrameMax = uint32(n) })},
	{"max_message_size", number(1, 512<<20, func(c *Config, n int64) { c.MaxMessageSize = int(n) })},
	{"handshake_timeout", setHandshakeTimeout},
	{"consumer_timeout", number(0, maxMilliseconds, func(c *Config, n int64) { c.ConsumerTimeout = time.Duration(n) * time.Millisecond })},
	{"connection_max", setConnectionMax},
	{"vm_memory_high_watermark.relative", share(1, memoryLimit)},
	{"vm_memory_high_watermark.absolute", size(memoryLimit)},
	{"disk_free_limit.relative", share(math.MaxInt16, diskFreeLimit)},
	{"disk_free_limit.absolute", size(diskFreeLimit)},
	{"total_memory_available_override_value", size(totalMemory)},
	{"default_queue_type", word(func(c *Config) *string { return &c.DefaultQueueType }, queueTypes())},

	{"cluster_formation.classic_config.nodes.*", addClusterNode},
	{"distribution.listener.interface", setClusterInterface},
	{"distribution.listener.port_range.min", number(1, math.MaxUint16, func(c *Config, n int64) { c.Cluster.defaultPort = int(n) })},

	{"management.disable_basic_auth", boolean(func(c *Config) *bool { return &c.HTTP.NoPasswords })},
	{"management.path_prefix", urlPath(func(c *Config) *string { return &c.HTTP.PathPrefix })},
	{"management.http.max_body_size", number(1, math.MaxInt64, func(c *Config, n int64) { c.HTTP.MaxBody = n })},
	{"management.hsts.policy", header("Strict-Transport-Security")},
	{"management.headers.frame_options", header("X-Frame-Options")},
	{"management.headers.xss_protection", header("X-XSS-Protection")},
	{"prometheus.authentication.enabled", boolean(func(c *Config) *bool { return &c.Metrics.NeedsLogin })},
	{"prometheus.return_per_object_metrics", boolean(func(c *Config) *bool { return &c.Metrics.PerObject })},
	{"prometheus.path", urlPath(func(c *Config) *string { return &c.Metrics.Path })},
	{"stomp.default_vhost", text(func(c *Config) *string { return &c.StompVHost })},
	{"stomp.max_frame_size", number(1, math.MaxInt32, func(c *Config, n int64) { c.StompMaxBody = int(n) })},

	{"log.{default,console,file}.level", flagNamed("log-level")},
	{"log.{console,file}.formatter", flagNamed("log-format")},
	{"log.console", boolean(func(c *Config) *bool { return &c.Log.Console })},
	{"log.file", setLogFile},
	{"log.dir", text(func(c *Config) *string { return &c.Log.Dir })},

	// Tuning of Erlang, or of a part that works otherwise here.
	{"{,stomp.,mqtt.,stream.}tcp_listen_options{,.*} {,stomp.,web_stomp.,mqtt.,web_mqtt.,stream.}num_acceptors.{tcp,ssl}", tuning},
	{"socket_writer.gc_threshold reverse_dns_lookups initial_frame_max ssl_handshake_timeout ssl_allow_poodle_attack", tuning},
	{anyTLS + "." + tlsTuning + " " + webListener + ".{tcp,ssl}." + webTuning + " management.listener.server." + webTuning, tuning},
	{"erlang.k hipe_compile delegate_count default_worker_pool_size background_gc_{enabled,target_interval} sysmon_handler.* credentials_obfuscation.*", tuning},
	{"vm_memory_high_watermark_paging_ratio vm_memory_calculation_strategy memory_monitor_interval collect_statistics{,_interval}", tuning},
	{"mnesia_table_loading_retry_{limit,timeout} metadata_store.khepri.default_timeout message_store_shutdown_timeout vhost_restart_strategy", tuning},
	{"queue_index_embed_msgs_below classic_queue.default_version queue_{master,leader}_locator mirroring_sync_{batch_size,max_throughput}", tuning},
	{"raft.{segment_*,wal_*,snapshot_chunk_size,adaptive_failure_detector.*}", tuning},
	{"quorum_queue.{compute_checksums,commands_soft_limit,property_equivalence.*,continuous_membership_reconciliation.*}", tuning},
	{"net_ticktime cluster_keepalive_interval cluster_partition_handling{,.*} distribution.listener.port_range.max", tuning},
	{"cluster_formation.{node_type,registration.enabled,target_cluster_size_hint,internal_lock_retries,lock_retry_*,discovery_retry_*}", tuning},
	{"cluster_formation.{node_cleanup.*,randomized_startup_delay_range.*}", tuning},
	{"product.{name,version} motd_file {cluster,node}_tags.* definitions.hashing.algorithm", tuning},
	{"log.{console,file,default,connection,channel,queue,mirroring,federation,upgrade,ra,exchange,syslog,journald}.*", tuning},
	{"log.{journald,summarize_process_state,error_logger_format_depth} management.http_log_dir", tuning},
	{"management.{delegate_count,db_cache_multiplier,disable_stats,enable_queue_totals,rates_mode,sample_retention_policies.*,cors.max_age}", tuning},
	{"management_agent.disable_metrics_collector {management_agent,prometheus}.filter_aggregated_queue_metrics_pattern", tuning},
	{"federation.{exchanges,queues}.{connection_close_timeout,shutdown.*} shovel.local.max_credit stomp.{login_timeout,hide_server_info}", tuning},
	{"web_stomp.{cowboy_opts.*,ws_opts.*,use_file_handle_cache}", tuning},
	// The console's own headers are stricter than these can be, and it has no page of reference.
	{"management.{csp.policy,headers.content_type_options,require_auth_for_api_reference}", tuning},
	// These limit or tune what Leveret lacks.
	{"session_max_per_connection link_max_per_session queue_types.stream.enabled exchange_types.local_random.enabled", tuning},
	{"stream.{data_dir,read_ahead,replication.*} tracing.{dir,username,password} aws.prefer_imdsv2", tuning},
	{"default_policies.operator.*.{classic_queues.*,max_in_memory_bytes,max_in_memory_length}", tuning},
	{"deprecated_features.permit.{amqp_*,classic_queue_mirroring,management_metrics_collection,queue_master_locator,ram_node_type}", tuning},
	// These matter only with another key, or with an encrypted private key, which stops the start by itself.
	{anyTLS + ".{password,crl_sources.*} ssl_cert_login_san_{type,index} management.listener.ssl_opts{,.*} definitions.tls.*", tuning},
	{"cluster_formation.{dns,k8s,aws,consul,etcd,proxy}.*", tuning},
	{"management.oauth_{disable_basic_auth,provider_url,client_*,response_type,metadata_url,scopes,initiated_logon_type,*_endpoint_params.*,resource_servers.*}", tuning},

	// Refused, but for the values after the advice, which say what Leveret does anyway.
	{"{,http_dispatch.}auth_backends.*", refuse("Leveret has only its own users; define them in it, and remove the line", "internal", "rabbit_auth_backend_internal")},
	{"auth_{ldap,http,oauth2,cache}.*", refuse("Leveret has only its own users; define them in it, and remove the line")},
	{"management.oauth_enabled", refuse("the console takes only passwords; remove the line to allow those", "false")},
	{"password_hashing_module", refuse("new passwords are hashed with SHA-256, and imported ones keep their hashing_algorithm; remove the line", "rabbit_password_hashing_sha256")},
	{"credential_validator.*", refuse("Leveret does not check the strength of passwords; remove the line", "rabbit_credential_validator_accept_everything")},
	{"management.login_session_timeout", refuseOutside(480, math.MaxInt64, "a console session lasts 480 minutes; remove the line to accept that")},
	{"management.restrictions.*.disabled", refuse("an administrator may always do this; remove the line to accept that", "false")},
	{"management.cors.allow_origins{,.*}", refuse("pages of other sites cannot call the API; serve them through one proxy with it, and remove the line", "none")},
	{"management.listener.ssl", refuse("use management.ssl.port and management.ssl.certfile", "false")},

	{anyTLS + ".crl_check", refuse("Leveret reads no revocation lists; delete the users of revoked certificates or replace their authority, and remove the line", "false")},
	{"ssl_options.{cert,key.*}", refuse("put it in a PEM file, and name that in ssl_options.certfile or ssl_options.keyfile")},
	{"ssl_options", refuse("use keys such as ssl_options.certfile", "none")},
	{"trust_store.*", refuse(trustStoreAdvice)},
	{"{,stomp.,web_stomp.}proxy_protocol", refuse("turn the PROXY protocol off in the load balancer and remove the line; clients then have the balancer's address", "false")},

	{"stomp.{ssl_cert_login,implicit_connect} web_stomp.use_http_auth", refuse("have clients send CONNECT with a login and a passcode, and remove the line", "false")},
	{"stomp.default_topic_exchange", refuse("/topic is always amq.topic; have clients use /exchange/NAME, and remove the line", "amq.topic")},
	{"stomp.default_nack_requeue", refuse("have clients send requeue:false with NACK, and remove the line", "true")},
	{"web_stomp.ws_path", refuse("have clients use /ws, and remove the line", "/ws")},
	{"web_stomp.ws_frame", refuse("a frame is binary only if it is not UTF-8; remove the line to accept that", "text")},
	{"{mqtt,web_mqtt,stream}.listeners.{tcp,ssl}", refuse(protocolAdvice, "none")},
	{"{mqtt,web_mqtt,stream}.*", refuse(protocolAdvice)},

	{"default_users.* default_policies.* default_limits.*", refuse("put each vhost's users, operator policies and limits in a file for load_definitions, and remove the line")},
	{"ranch_connection_max web_stomp.max_connections", refuse("use connection_max, which counts every protocol", "infinity")},
	{"channel_max_per_node consumer_max_per_channel vhost_max cluster_{queue,exchange}_limit runtime_parameters.limits.*",
		refuse("Leveret lacks this limit; set limits on vhosts and users, and remove the line", "infinity")},
	{"queue_types.{classic,quorum}.enabled deprecated_features.permit.*", refuse("Leveret always allows this; remove the line to accept that", "true")},

	{"definitions.import_backend", refuse(definitionsAdvice, "local_filesystem", "local", "rabbit_definitions_import_local_filesystem")},
	{"definitions.https.url", refuse(definitionsAdvice)},
	{"cluster_formation.peer_discovery_backend",
		refuse("this node would serve alone; list the nodes in cluster_formation.classic_config.nodes.N, and remove the line",
			"classic_config", "classic", "config", "rabbit_peer_discovery_classic_config")},
	{"prevent_startup_if_node_was_reset", refuse("Leveret starts on an empty data directory; remove the line to accept that", "false")},
	{"quorum_queue.initial_cluster_size", refuseOutside(1, 3, "a queue has three replicas unless it is declared with x-quorum-initial-group-size; remove the line")},
	{"raft.data_dir", refuse(dataDirAdvice)},
	{"message_interceptors.*", refuse("Leveret adds no headers to messages; have publishers set them, and remove the line")},
	{"shovel.topology.predeclared", refuse("set src-predeclared and dest-predeclared in each shovel, and remove the line", "false")},
	{"shovel.operating_mode", refuse("disable the plugin rabbitmq_shovel to keep shovels from running, and remove the line", "standard")},
	{"event_exchange.*", refuse("Leveret publishes no events; read its log, and remove the line")},
	{"log.{exchange,syslog}", refuse("the log goes to standard error or to log.file; forward it from there, and remove the line", "false")},

	// Unknown, and under a prefix that concerns access. It may be a misspelling of a key that closes something.
	{"{auth,ssl,tls,listener,loopback,anonymous,credential,password,default_,definitions,load_definitions,proxy,distribution,cluster_formation}*", unknownAccessKey},
	{"{management,prometheus,http_dispatch,stomp,web_stomp,openwire}.*", unknownAccessKey},
}

const (
	dataDirAdvice     = "Leveret keeps all its data in one directory; name that with --data-dir, and remove this setting"
	definitionsAdvice = "download the definitions before the start, name the file in load_definitions, and remove the line"
	protocolAdvice    = "Leveret lacks this protocol; remove the line, or take its plugin off the list of enabled ones"
	trustStoreAdvice  = "Leveret admits every certificate that ssl_options.cacertfile signs; use an authority that signs only your clients, and remove the trust store"
)

// keyPlugins gives the plugin that reads the keys under a first word. While it is off, they refuse nothing.
var keyPlugins = map[string]string{
	"management": ManagementPlugin, "prometheus": PrometheusPlugin, "stomp": StompPlugin, "web_stomp": WebStompPlugin, "shovel": "rabbitmq_shovel",
	"auth_ldap": "rabbitmq_auth_backend_ldap", "auth_http": "rabbitmq_auth_backend_http", "auth_oauth2": "rabbitmq_auth_backend_oauth2",
	"auth_cache": "rabbitmq_auth_backend_cache", "trust_store": "rabbitmq_trust_store", "event_exchange": "rabbitmq_event_exchange",
	"mqtt": "rabbitmq_mqtt", "web_mqtt": "rabbitmq_web_mqtt", "stream": "rabbitmq_stream",
}
