package api

import "slices"

// builtInRoutes lists the operations. Where two match a path, the first wins.
func builtInRoutes() []route {
	return slices.Concat(nodeRoutes(), clientRoutes(), replicaRoutes(), topologyRoutes(), messageRoutes(), accessRoutes(), settingRoutes(), bridgeRoutes(), faultRoutes())
}

func nodeRoutes() []route {
	return []route{
		publicRoute("POST /api/login", login),
		publicRoute("POST /api/logout", logout),
		newRoute("GET /api/whoami", whoami),
		newRoute("GET /api/overview", getOverview),
		publicRoute("GET /api/version", getVersion),
		newRoute("GET /api/cluster-name", getClusterName),
		newRoute("PUT /api/cluster-name", putClusterName),
		newRoute("GET /api/nodes", listNodes),
		newRoute("GET /api/nodes/{node}", getNode),
		newRoute("GET /api/extensions", listNothing),
		newRoute("GET /api/feature-flags", listFeatureFlags),
		newRoute("PUT /api/feature-flags/{name}/enable", enableFeatureFlag),
		newRoute("GET /api/deprecated-features", listDeprecatedFeatures),
		newRoute("GET /api/deprecated-features/used", listNothing),

		newRoute("GET /api/aliveness-test/{vhost}", withinLimits(checkAliveness)),
		newRoute("GET /api/healthchecks/node", checkAlarms(true)),
		newRoute("GET /api/health/checks/alarms", checkAlarms(false)),
		newRoute("GET /api/health/checks/local-alarms", checkAlarms(true)),
		newRoute("GET /api/health/checks/certificate-expiration/{within}/{unit}", checkCertificates),
		newRoute("GET /api/health/checks/port-listener/{port}", checkPort),
		newRoute("GET /api/health/checks/protocol-listener/{protocols}", checkProtocols),
		newRoute("GET /api/health/checks/virtual-hosts", checkRunning),
		newRoute("GET /api/health/checks/metadata-store/initialized", checkRunning),
		newRoute("GET /api/health/checks/node-is-quorum-critical", checkQuorumCritical),
		publicRoute("GET /api/health/checks/is-in-service", checkRunning),
		publicRoute("GET /api/health/checks/ready-to-serve-clients", checkRunning),

		newRoute("GET "+metricsPath, serveMetrics(false)),
		newRoute("GET "+perObjectPath, serveMetrics(true)),
	}
}

func clientRoutes() []route {
	return []route{
		newRoute("GET /api/connections", listConnections),
		newRoute("GET /api/vhosts/{vhost}/connections", listConnections),
		newRoute("GET /api/connections/username/{user}", listUserConnections),
		newRoute("DELETE /api/connections/username/{user}", closeUserConnections),
		newRoute("GET /api/connections/{name}", onAnyNode(getConnection)),
		newRoute("DELETE /api/connections/{name}", onAnyNode(closeConnection)),
		newRoute("GET /api/connections/{name}/channels", onAnyNode(listConnectionChannels)),
		newRoute("GET /api/channels", listChannels),
		newRoute("GET /api/vhosts/{vhost}/channels", listChannels),
		newRoute("GET /api/channels/{name}", onAnyNode(getChannel)),
		newRoute("GET /api/consumers", listConsumers),
		newRoute("GET /api/consumers/{vhost}", listConsumers),
	}
}

func topologyRoutes() []route {
	return []route{
		newRoute("GET /api/queues", listQueues),
		newRoute("GET /api/queues/detailed", listQueues),
		newRoute("GET /api/queues/{vhost}", listQueues),
		newRoute("GET /api/queues/{vhost}/{queue}", getQueue),
		newRoute("PUT /api/queues/{vhost}/{queue}", putQueue),
		newRoute("DELETE /api/queues/{vhost}/{queue}", deleteQueue),
		newRoute("DELETE /api/queues/{vhost}/{queue}/contents", purgeQueue),
		newRoute("PUT /api/queues/{vhost}/{queue}/pause", pauseQueue(true)),
		newRoute("PUT /api/queues/{vhost}/{queue}/resume", pauseQueue(false)),

		newRoute("GET /api/exchanges", listExchanges),
		newRoute("GET /api/exchanges/{vhost}", listExchanges),
		newRoute("GET /api/exchanges/{vhost}/{exchange}", getExchange),
		newRoute("PUT /api/exchanges/{vhost}/{exchange}", putExchange),
		newRoute("DELETE /api/exchanges/{vhost}/{exchange}", deleteExchange),

		newRoute("GET /api/bindings", listBindings),
		newRoute("GET /api/bindings/{vhost}", listBindings),
		newRoute("GET /api/queues/{vhost}/{queue}/bindings", listQueueBindings),
		newRoute("GET /api/exchanges/{vhost}/{exchange}/bindings/source", listBindingsFromExchange),
		newRoute("GET /api/exchanges/{vhost}/{exchange}/bindings/destination", listBindingsToExchange),
		newRoute("GET /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}", listBindingsBetween),
		newRoute("POST /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}", postBinding),
		newRoute("GET /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{properties}", getBinding),
		newRoute("DELETE /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{properties}", deleteBinding),
	}
}

// withinLimits is for an operation on messages. RabbitMQ opens a connection for one, so max-connections of 0 refuses it too.
func withinLimits(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.actor.CheckLimits(c.vhost()); err != nil {
			return err
		}
		return handle(c)
	}
}

func messageRoutes() []route {
	return []route{
		newRoute("POST /api/exchanges/{vhost}/{exchange}/publish", withinLimits(publish)),
		newRoute("POST /api/exchanges/{vhost}/{exchange}/route", testRoute),
		newRoute("POST /api/queues/{vhost}/{queue}/get", withinLimits(getMessages)),
		newRoute("GET /api/queues/{vhost}/{queue}/messages", withinLimits(browseMessages)),
		newRoute("GET /api/queues/{vhost}/{queue}/messages/{id}", withinLimits(browseMessage)),
		newRoute("DELETE /api/queues/{vhost}/{queue}/messages/{id}", withinLimits(deleteMessage)),
		newRoute("POST /api/queues/{vhost}/{queue}/move", withinLimits(moveMessages)),
		newRoute("POST /api/queues/{vhost}/{queue}/replay", withinLimits(replayMessages)),
	}
}

func accessRoutes() []route {
	return []route{
		newRoute("GET /api/vhosts", listVHosts),
		newRoute("GET /api/vhosts/{vhost}", getVHost),
		newRoute("PUT /api/vhosts/{vhost}", putVHost),
		newRoute("DELETE /api/vhosts/{vhost}", deleteVHost),
		newRoute("POST /api/vhosts/{vhost}/deletion/protection", protectVHost(true)),
		newRoute("DELETE /api/vhosts/{vhost}/deletion/protection", protectVHost(false)),

		newRoute("GET /api/users", listUsers),
		newRoute("GET /api/users/without-permissions", listUsersWithoutPermissions),
		newRoute("POST /api/users/bulk-delete", deleteUsers),
		newRoute("GET /api/users/{user}", getUser),
		newRoute("PUT /api/users/{user}", putUser),
		newRoute("DELETE /api/users/{user}", deleteUser),
		newRoute("POST /api/auth/check", checkPassword),
		newRoute("GET /api/auth/hash_password/{password}", hashPassword),

		newRoute("GET /api/permissions", listPermissions),
		newRoute("GET /api/vhosts/{vhost}/permissions", listPermissions),
		newRoute("GET /api/users/{user}/permissions", listPermissions),
		newRoute("GET /api/permissions/{vhost}/{user}", getPermission),
		newRoute("PUT /api/permissions/{vhost}/{user}", putPermission),
		newRoute("DELETE /api/permissions/{vhost}/{user}", deletePermission),

		newRoute("GET /api/topic-permissions", listTopicPermissions),
		newRoute("GET /api/vhosts/{vhost}/topic-permissions", listTopicPermissions),
		newRoute("GET /api/users/{user}/topic-permissions", listTopicPermissions),
		newRoute("GET /api/topic-permissions/{vhost}/{user}", getTopicPermissions),
		newRoute("PUT /api/topic-permissions/{vhost}/{user}", putTopicPermission),
		newRoute("DELETE /api/topic-permissions/{vhost}/{user}", deleteTopicPermissions),
		newRoute("GET /api/topic-permissions/{vhost}/{user}/{exchange}", getTopicPermission),
		newRoute("DELETE /api/topic-permissions/{vhost}/{user}/{exchange}", deleteTopicPermission),
	}
}

func settingRoutes() []route {
	return []route{
		newRoute("GET /api/policies", userPolicies.list),
		newRoute("GET /api/policies/{vhost}", userPolicies.list),
		newRoute("GET /api/policies/{vhost}/{name}", userPolicies.get),
		newRoute("PUT /api/policies/{vhost}/{name}", userPolicies.put),
		newRoute("DELETE /api/policies/{vhost}/{name}", userPolicies.delete),
		newRoute("GET /api/operator-policies", operatorPolicies.list),
		newRoute("GET /api/operator-policies/{vhost}", operatorPolicies.list),
		newRoute("GET /api/operator-policies/{vhost}/{name}", operatorPolicies.get),
		newRoute("PUT /api/operator-policies/{vhost}/{name}", operatorPolicies.put),
		newRoute("DELETE /api/operator-policies/{vhost}/{name}", operatorPolicies.delete),

		newRoute("GET /api/parameters", listParameters),
		newRoute("GET /api/parameters/{component}", listParameters),
		newRoute("GET /api/parameters/{component}/{vhost}", listParameters),
		newRoute("GET /api/parameters/{component}/{vhost}/{name}", getParameter),
		newRoute("PUT /api/parameters/{component}/{vhost}/{name}", putParameter),
		newRoute("DELETE /api/parameters/{component}/{vhost}/{name}", deleteParameter),
		newRoute("GET /api/global-parameters", listGlobalParameters),
		newRoute("GET /api/global-parameters/{name}", getParameter),
		newRoute("PUT /api/global-parameters/{name}", putParameter),
		newRoute("DELETE /api/global-parameters/{name}", deleteParameter),

		newRoute("GET /api/vhost-limits", listVHostLimits),
		newRoute("GET /api/vhost-limits/{vhost}", listVHostLimits),
		newRoute("PUT /api/vhost-limits/{vhost}/{name}", setVHostLimit),
		newRoute("DELETE /api/vhost-limits/{vhost}/{name}", setVHostLimit),
		newRoute("GET /api/user-limits", listUserLimits),
		newRoute("GET /api/user-limits/{user}", listUserLimits),
		newRoute("PUT /api/user-limits/{user}/{name}", setUserLimit),
		newRoute("DELETE /api/user-limits/{user}/{name}", setUserLimit),

		newRoute("GET /api/definitions", exportDefinitions),
		newRoute("POST /api/definitions", importDefinitions),
		newRoute("GET /api/definitions/{vhost}", exportDefinitions),
		newRoute("POST /api/definitions/{vhost}", importDefinitions),
	}
}
