package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;

import java.net.URI;
import java.util.Set;

/** An address to which the client can send requests, and what the client has seen of it. */
final class Target {
    /** Whether answers pass through one by one, or a proxy holds a reply back until it is complete. */
    enum Streaming {
        UNKNOWN,
        CHECKING,
        YES
    }

    final Endpoint endpoint;
    /**
     * The configured endpoint that this is, or is one address of. It is null for a member that the client learned of.
     */
    final Endpoint configured;
    /** A learned member's name, or null. */
    final String member;

    final URI batchUri;
    final boolean needsLookup;

    /** The addresses, as HOST:PORT, to which the endpoint's name resolves. */
    Set<String> resolved = Set.of();
    /** The node that answered last, and the leader that it named. */
    String node = "";

    String leader = "";
    /** The last answer showed a node with a leader. */
    boolean ready;
    /** The address is a member's own, so no proxy or balancer is in between. */
    boolean direct;
    /** More than one node has answered here. */
    boolean balanced;
    /** The last reply came from another cluster. */
    boolean stray;
    /** A learned member has shown its name, so it may be sent the key. */
    boolean verified;
    /** The last connection failed on the certificate. */
    boolean untrusted;

    long heardAt;
    long statusAt;
    /** When the oldest probe that has had no answer was sent. */
    long probedSince = NEVER;
    /** When a call last failed here, or 0. */
    long callFailedAt;

    Streaming streaming = Streaming.UNKNOWN;
    long nextStreamingCheck;
    int streamingChecks;

    Target(Endpoint endpoint, Endpoint configured, String member) {
        this.endpoint = endpoint;
        this.configured = configured;
        this.member = member;
        batchUri = uri("/v1/batch");
        needsLookup = !Endpoint.isIpAddress(endpoint.host());
    }

    URI uri(String path) {
        return URI.create(endpoint + path);
    }

    boolean isLearned() {
        return configured == null;
    }

    boolean hasAddress(String address) {
        return endpoint.prefix().isEmpty()
                && (endpoint.address().equalsIgnoreCase(address) || resolved.contains(address));
    }

    boolean callFailedWithin(long nanos) {
        return callFailedAt != 0 && Clock.now() - callFailedAt < nanos;
    }

    @Override
    public String toString() {
        return isLearned() || configured.equals(endpoint) ? endpoint.toString() : configured + " at " + endpoint.host();
    }
}
