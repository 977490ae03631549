package io.github.picketlock;

/** The cluster that answered {@link Picket#ping}. */
public final class ClusterStatus {
    private final String cluster;
    private final String leader;
    private final String endpoint;

    ClusterStatus(String cluster, String leader, String endpoint) {
        this.cluster = cluster;
        this.leader = leader;
        this.endpoint = endpoint;
    }

    /** Returns the cluster's id, which {@link PicketBuilder#cluster} pins. */
    public String cluster() {
        return cluster;
    }

    /** Returns the leader's name, or an empty string if the node in use named none. */
    public String leader() {
        return leader;
    }

    /** Returns the URL to which the client sends its calls. */
    public String endpoint() {
        return endpoint;
    }

    @Override
    public String toString() {
        return "cluster " + cluster + ", led by " + leader + ", at " + endpoint;
    }
}
