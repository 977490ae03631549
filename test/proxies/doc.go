// Package proxies tests Picket behind real nginx and HAProxy processes on loopback,
// with the configurations in deploy/ and with their defaults. It holds only tests.
package proxies
