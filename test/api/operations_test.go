package api

// rule says who may do an operation.
type rule uint8

const (
	anybody rule = iota
	// anyRole is a user with a tag that opens the API.
	anyRole
	monitors
	policymakers
	administrators
	// viewers have permissions of any kind in the vhost, or are administrators.
	viewers
	viewersAndMonitors
	// permitted users have the configure, write or read permission that it takes, whatever their role.
	permitted
	vhostPolicymakers
	vhostMonitors
)

// operation is how to try a route. In the request and body, $V is the vhost, $U the caller, $C a connection
// of another user, $M the id of a message, $L that of a federation link, $A the AMQP URL, $N the node and $P its port.
type operation struct {
	rule          rule
	request, body string
}

const (
	policyBody      = `{"pattern":"z","definition":{"max-length":7}}`
	faultBody       = `{"kind":"nack","vhost":"home","queue":"none"}`
	definitionsBody = `{"queues":[{"name":"imported","vhost":"$V"}]}`
)

// operations has an entry for every route.
var operations = map[string]operation{
	"POST /api/login":                      {anyRole, "POST login", `{"username":"$U","password":"secret"}`},
	"POST /api/logout":                     {anybody, "POST logout", ""},
	"GET /api/whoami":                      {anyRole, "GET whoami", ""},
	"GET /api/overview":                    {anyRole, "GET overview", ""},
	"GET /api/version":                     {anybody, "GET version", ""},
	"GET /api/cluster-name":                {anyRole, "GET cluster-name", ""},
	"PUT /api/cluster-name":                {administrators, "PUT cluster-name", `{"name":"$U"}`},
	"GET /api/nodes":                       {monitors, "GET nodes", ""},
	"GET /api/nodes/{node}":                {monitors, "GET nodes/$N", ""},
	"GET /api/extensions":                  {anyRole, "GET extensions", ""},
	"GET /api/feature-flags":               {anyRole, "GET feature-flags", ""},
	"PUT /api/feature-flags/{name}/enable": {administrators, "PUT feature-flags/user_limits/enable", ""},
	"GET /api/deprecated-features":         {anyRole, "GET deprecated-features", ""},
	"GET /api/deprecated-features/used":    {anyRole, "GET deprecated-features/used", ""},
	"GET /metrics":                         {monitors, "GET /metrics", ""},
	"GET /metrics/per-object":              {monitors, "GET /metrics/per-object", ""},

	"GET /api/queues/quorum/{vhost}/{queue}/status":             {viewers, "GET queues/quorum/$V/replicated/status", ""},
	"POST /api/queues/quorum/{vhost}/{queue}/replicas/add":      {administrators, "POST queues/quorum/$V/replicated/replicas/add", `{"node":"$N"}`},
	"DELETE /api/queues/quorum/{vhost}/{queue}/replicas/delete": {administrators, "DELETE queues/quorum/$V/replicated/replicas/delete", `{"node":"gone@host"}`},
	"POST /api/queues/quorum/replicas/on/{node}/grow":           {administrators, "POST queues/quorum/replicas/on/$N/grow", `{"strategy":"all"}`},
	"DELETE /api/queues/quorum/replicas/on/{node}/shrink":       {administrators, "DELETE queues/quorum/replicas/on/$N/shrink", ""},
	"POST /api/rebalance/queues":                                {administrators, "POST rebalance/queues", ""},

	"GET /api/aliveness-test/{vhost}":                               {permitted, "GET aliveness-test/$V", ""},
	"GET /api/healthchecks/node":                                    {anyRole, "GET healthchecks/node", ""},
	"GET /api/health/checks/alarms":                                 {anyRole, "GET health/checks/alarms", ""},
	"GET /api/health/checks/local-alarms":                           {anyRole, "GET health/checks/local-alarms", ""},
	"GET /api/health/checks/certificate-expiration/{within}/{unit}": {anyRole, "GET health/checks/certificate-expiration/1/days", ""},
	"GET /api/health/checks/port-listener/{port}":                   {anyRole, "GET health/checks/port-listener/$P", ""},
	"GET /api/health/checks/protocol-listener/{protocols}":          {anyRole, "GET health/checks/protocol-listener/amqp", ""},
	"GET /api/health/checks/virtual-hosts":                          {anyRole, "GET health/checks/virtual-hosts", ""},
	"GET /api/health/checks/metadata-store/initialized":             {anyRole, "GET health/checks/metadata-store/initialized", ""},
	"GET /api/health/checks/node-is-quorum-critical":                {anyRole, "GET health/checks/node-is-quorum-critical", ""},
	"GET /api/health/checks/is-in-service":                          {anybody, "GET health/checks/is-in-service", ""},
	"GET /api/health/checks/ready-to-serve-clients":                 {anybody, "GET health/checks/ready-to-serve-clients", ""},

	"GET /api/connections":                    {anyRole, "GET connections", ""},
	"GET /api/vhosts/{vhost}/connections":     {viewers, "GET vhosts/$V/connections", ""},
	"GET /api/connections/username/{user}":    {monitors, "GET connections/username/owner", ""},
	"DELETE /api/connections/username/{user}": {administrators, "DELETE connections/username/owner", ""},
	"GET /api/connections/{name}":             {monitors, "GET connections/$C", ""},
	"DELETE /api/connections/{name}":          {administrators, "DELETE connections/$C", ""},
	"GET /api/connections/{name}/channels":    {monitors, "GET connections/$C/channels", ""},
	"GET /api/channels":                       {anyRole, "GET channels", ""},
	"GET /api/vhosts/{vhost}/channels":        {viewers, "GET vhosts/$V/channels", ""},
	"GET /api/channels/{name}":                {monitors, "GET channels/$C%20(1)", ""},
	"GET /api/consumers":                      {anyRole, "GET consumers", ""},
	"GET /api/consumers/{vhost}":              {viewers, "GET consumers/$V", ""},

	"GET /api/queues":                             {anyRole, "GET queues", ""},
	"GET /api/queues/detailed":                    {anyRole, "GET queues/detailed", ""},
	"GET /api/queues/{vhost}":                     {viewers, "GET queues/$V", ""},
	"GET /api/queues/{vhost}/{queue}":             {viewers, "GET queues/$V/q", ""},
	"PUT /api/queues/{vhost}/{queue}":             {permitted, "PUT queues/$V/new-$U", ""},
	"DELETE /api/queues/{vhost}/{queue}":          {permitted, "DELETE queues/$V/q", ""},
	"DELETE /api/queues/{vhost}/{queue}/contents": {permitted, "DELETE queues/$V/q/contents", ""},
	"PUT /api/queues/{vhost}/{queue}/pause":       {permitted, "PUT queues/$V/idle/pause", ""},
	"PUT /api/queues/{vhost}/{queue}/resume":      {permitted, "PUT queues/$V/idle/resume", ""},

	"GET /api/exchanges":                       {anyRole, "GET exchanges", ""},
	"GET /api/exchanges/{vhost}":               {viewers, "GET exchanges/$V", ""},
	"GET /api/exchanges/{vhost}/{exchange}":    {viewers, "GET exchanges/$V/x", ""},
	"PUT /api/exchanges/{vhost}/{exchange}":    {permitted, "PUT exchanges/$V/new-$U", ""},
	"DELETE /api/exchanges/{vhost}/{exchange}": {permitted, "DELETE exchanges/$V/x", ""},

	"GET /api/bindings":                                                           {anyRole, "GET bindings", ""},
	"GET /api/bindings/{vhost}":                                                   {viewers, "GET bindings/$V", ""},
	"GET /api/queues/{vhost}/{queue}/bindings":                                    {viewers, "GET queues/$V/q/bindings", ""},
	"GET /api/exchanges/{vhost}/{exchange}/bindings/source":                       {viewers, "GET exchanges/$V/x/bindings/source", ""},
	"GET /api/exchanges/{vhost}/{exchange}/bindings/destination":                  {viewers, "GET exchanges/$V/x/bindings/destination", ""},
	"GET /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}":                 {viewers, "GET bindings/$V/e/x/q/q", ""},
	"POST /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}":                {permitted, "POST bindings/$V/e/x/q/q", `{"routing_key":"$U"}`},
	"GET /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{properties}":    {viewers, "GET bindings/$V/e/x/q/q/k", ""},
	"DELETE /api/bindings/{vhost}/e/{exchange}/{kind}/{destination}/{properties}": {permitted, "DELETE bindings/$V/e/x/q/q/k", ""},

	"POST /api/exchanges/{vhost}/{exchange}/publish":   {permitted, "POST exchanges/$V/x/publish", `{"routing_key":"k","payload":"","payload_encoding":"string","properties":{}}`},
	"POST /api/exchanges/{vhost}/{exchange}/route":     {permitted, "POST exchanges/$V/x/route", `{"routing_key":"k"}`},
	"POST /api/queues/{vhost}/{queue}/get":             {permitted, "POST queues/$V/q/get", `{"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}`},
	"GET /api/queues/{vhost}/{queue}/messages":         {permitted, "GET queues/$V/q/messages", ""},
	"GET /api/queues/{vhost}/{queue}/messages/{id}":    {permitted, "GET queues/$V/q/messages/$M", ""},
	"DELETE /api/queues/{vhost}/{queue}/messages/{id}": {permitted, "DELETE queues/$V/q/messages/$M", ""},
	"POST /api/queues/{vhost}/{queue}/move":            {permitted, "POST queues/$V/q/move", `{"destination":"idle","all":true}`},
	"POST /api/queues/{vhost}/{queue}/replay":          {permitted, "POST queues/$V/q/replay", `{"all":true}`},

	"GET /api/vhosts":            {anyRole, "GET vhosts", ""},
	"GET /api/vhosts/{vhost}":    {administrators, "GET vhosts/$V", ""},
	"PUT /api/vhosts/{vhost}":    {administrators, "PUT vhosts/$V", `{"description":"$U"}`},
	"DELETE /api/vhosts/{vhost}": {administrators, "DELETE vhosts/$V", ""},

	"POST /api/vhosts/{vhost}/deletion/protection":   {administrators, "POST vhosts/$V/deletion/protection", ""},
	"DELETE /api/vhosts/{vhost}/deletion/protection": {administrators, "DELETE vhosts/$V/deletion/protection", ""},

	"GET /api/users":                         {administrators, "GET users", ""},
	"GET /api/users/without-permissions":     {administrators, "GET users/without-permissions", ""},
	"POST /api/users/bulk-delete":            {administrators, "POST users/bulk-delete", `{"users":["subject"]}`},
	"GET /api/users/{user}":                  {administrators, "GET users/subject", ""},
	"PUT /api/users/{user}":                  {administrators, "PUT users/subject", `{"tags":"administrator"}`},
	"DELETE /api/users/{user}":               {administrators, "DELETE users/subject", ""},
	"POST /api/auth/check":                   {administrators, "POST auth/check", `{"username":"subject","password":"secret"}`},
	"GET /api/auth/hash_password/{password}": {administrators, "GET auth/hash_password/p", ""},

	"GET /api/permissions":                   {administrators, "GET permissions", ""},
	"GET /api/vhosts/{vhost}/permissions":    {administrators, "GET vhosts/$V/permissions", ""},
	"GET /api/users/{user}/permissions":      {administrators, "GET users/subject/permissions", ""},
	"GET /api/permissions/{vhost}/{user}":    {administrators, "GET permissions/$V/subject", ""},
	"PUT /api/permissions/{vhost}/{user}":    {administrators, "PUT permissions/$V/subject", `{"configure":"a","write":"a","read":"a"}`},
	"DELETE /api/permissions/{vhost}/{user}": {administrators, "DELETE permissions/$V/subject", ""},

	"GET /api/topic-permissions":                              {administrators, "GET topic-permissions", ""},
	"GET /api/vhosts/{vhost}/topic-permissions":               {administrators, "GET vhosts/$V/topic-permissions", ""},
	"GET /api/users/{user}/topic-permissions":                 {administrators, "GET users/subject/topic-permissions", ""},
	"GET /api/topic-permissions/{vhost}/{user}":               {administrators, "GET topic-permissions/$V/subject", ""},
	"PUT /api/topic-permissions/{vhost}/{user}":               {administrators, "PUT topic-permissions/$V/subject", `{"exchange":"x","write":"a","read":"a"}`},
	"DELETE /api/topic-permissions/{vhost}/{user}":            {administrators, "DELETE topic-permissions/$V/subject", ""},
	"GET /api/topic-permissions/{vhost}/{user}/{exchange}":    {administrators, "GET topic-permissions/$V/subject/x", ""},
	"DELETE /api/topic-permissions/{vhost}/{user}/{exchange}": {administrators, "DELETE topic-permissions/$V/subject/x", ""},

	"GET /api/policies":                            {anyRole, "GET policies", ""},
	"GET /api/policies/{vhost}":                    {viewers, "GET policies/$V", ""},
	"GET /api/policies/{vhost}/{name}":             {vhostPolicymakers, "GET policies/$V/p", ""},
	"PUT /api/policies/{vhost}/{name}":             {vhostPolicymakers, "PUT policies/$V/p", policyBody},
	"DELETE /api/policies/{vhost}/{name}":          {vhostPolicymakers, "DELETE policies/$V/p", ""},
	"GET /api/operator-policies":                   {anyRole, "GET operator-policies", ""},
	"GET /api/operator-policies/{vhost}":           {viewers, "GET operator-policies/$V", ""},
	"GET /api/operator-policies/{vhost}/{name}":    {administrators, "GET operator-policies/$V/p", ""},
	"PUT /api/operator-policies/{vhost}/{name}":    {administrators, "PUT operator-policies/$V/p", policyBody},
	"DELETE /api/operator-policies/{vhost}/{name}": {administrators, "DELETE operator-policies/$V/p", ""},

	"GET /api/parameters":                               {policymakers, "GET parameters", ""},
	"GET /api/parameters/{component}":                   {policymakers, "GET parameters/vhost-limits", ""},
	"GET /api/parameters/{component}/{vhost}":           {vhostPolicymakers, "GET parameters/vhost-limits/$V", ""},
	"GET /api/parameters/{component}/{vhost}/{name}":    {vhostPolicymakers, "GET parameters/vhost-limits/$V/limits", ""},
	"PUT /api/parameters/{component}/{vhost}/{name}":    {vhostPolicymakers, "PUT parameters/policy/$V/p", `{"value":{"pattern":"z","apply-to":"all","priority":0,"definition":{"max-length":7}}}`},
	"DELETE /api/parameters/{component}/{vhost}/{name}": {vhostPolicymakers, "DELETE parameters/policy/$V/p", ""},
	"a limit set as a parameter":                        {administrators, "PUT parameters/vhost-limits/$V/limits", `{"value":{"max-queues":999}}`},
	"an operator policy deleted as a parameter":         {administrators, "DELETE parameters/operator_policy/$V/p", ""},
	"GET /api/global-parameters":                        {policymakers, "GET global-parameters", ""},
	"GET /api/global-parameters/{name}":                 {policymakers, "GET global-parameters/g", ""},
	"PUT /api/global-parameters/{name}":                 {policymakers, "PUT global-parameters/g", `{"value":2}`},
	"DELETE /api/global-parameters/{name}":              {policymakers, "DELETE global-parameters/g", ""},

	"GET /api/vhost-limits":                   {anyRole, "GET vhost-limits", ""},
	"GET /api/vhost-limits/{vhost}":           {viewersAndMonitors, "GET vhost-limits/$V", ""},
	"PUT /api/vhost-limits/{vhost}/{name}":    {administrators, "PUT vhost-limits/$V/max-queues", `{"value":999}`},
	"DELETE /api/vhost-limits/{vhost}/{name}": {administrators, "DELETE vhost-limits/$V/max-queues", ""},
	"GET /api/user-limits":                    {anyRole, "GET user-limits", ""},
	"GET /api/user-limits/{user}":             {administrators, "GET user-limits/subject", ""},
	"PUT /api/user-limits/{user}/{name}":      {administrators, "PUT user-limits/subject/max-channels", `{"value":9}`},
	"DELETE /api/user-limits/{user}/{name}":   {administrators, "DELETE user-limits/subject/max-channels", ""},

	// A link's own routes need both policymaker and monitoring, which no caller but the administrator has.
	"GET /api/shovels":                                 {monitors, "GET shovels", ""},
	"GET /api/shovels/{vhost}":                         {vhostMonitors, "GET shovels/$V", ""},
	"GET /api/shovels/vhost/{vhost}/{name}":            {administrators, "GET shovels/vhost/$V/kept", ""},
	"DELETE /api/shovels/vhost/{vhost}/{name}":         {administrators, "DELETE shovels/vhost/$V/doomed", ""},
	"DELETE /api/shovels/vhost/{vhost}/{name}/restart": {administrators, "DELETE shovels/vhost/$V/kept/restart", ""},
	"POST /api/queues/{vhost}/{queue}/pull":            {administrators, "POST queues/$V/q/pull", `{"uri":"$A"}`},
	"GET /api/defaults":                                {administrators, "GET defaults", ""},

	"GET /api/federation-links":                                        {monitors, "GET federation-links", ""},
	"GET /api/federation-links/{vhost}":                                {vhostMonitors, "GET federation-links/$V", ""},
	"GET /api/federation-links/state/down":                             {monitors, "GET federation-links/state/down", ""},
	"GET /api/federation-links/{vhost}/state/down":                     {vhostMonitors, "GET federation-links/$V/state/down", ""},
	"DELETE /api/federation-links/vhost/{vhost}/{name}/{node}/restart": {administrators, "DELETE federation-links/vhost/$V/$L/$N/restart", ""},

	"GET /api/faults":           {administrators, "GET faults", ""},
	"DELETE /api/faults":        {administrators, "DELETE faults", ""},
	"GET /api/faults/{name}":    {administrators, "GET faults/f", ""},
	"PUT /api/faults/{name}":    {administrators, "PUT faults/new", faultBody},
	"DELETE /api/faults/{name}": {administrators, "DELETE faults/f", ""},

	"GET /api/definitions":          {administrators, "GET definitions", ""},
	"POST /api/definitions":         {administrators, "POST definitions", definitionsBody},
	"GET /api/definitions/{vhost}":  {administrators, "GET definitions/$V", ""},
	"POST /api/definitions/{vhost}": {administrators, "POST definitions/$V", definitionsBody},
}
