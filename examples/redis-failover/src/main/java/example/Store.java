package example;

import java.util.List;

/** Servers that keep locks, and the faults that they suffer. */
interface Store {
    String MASTER = "picket";

    List<Integer> sentinelPorts();

    void pauseReplica() throws Exception;

    /** Has the effect of leaving the replica paused for a minute, without the wait. */
    void skipAMinute() throws Exception;

    /** Kills the primary, resumes the replica, and returns when there is a new primary. */
    void failOver() throws Exception;
}
