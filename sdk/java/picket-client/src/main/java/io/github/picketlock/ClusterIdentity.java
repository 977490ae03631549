package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * Decides which cluster the client talks to, by the votes of its configured endpoints. A lock from another cluster
 * excludes nobody, so when the votes are in doubt the client has no id and sends no call.
 */
final class ClusterIdentity {
    /** How long the first answer waits for the other endpoints to contradict it. */
    private static final long BRIEF_TIMEOUT = SECOND;

    private static final int STEADY_REPLIES = 10;
    private static final long STEADY_TIME = 2 * SECOND;
    private static final long STEADY_TIME_AFTER_FLAPPING = 60 * SECOND;

    private final Map<Endpoint, Vote> votes = new LinkedHashMap<>();
    private final boolean pinned;
    private final Log log;
    private String id;
    private long firstVoteAt = NEVER;

    /** In this round, an older node refused the key and so named no cluster. It could belong to any. */
    private boolean deniedWithoutId;

    private static final class Vote {
        /** The id that the endpoint named last, or null. */
        String id;
        /** It has answered or failed since the client began to look for an id. */
        boolean settled;
        /** It has named another cluster and then the adopted one, so it may lead to both. */
        boolean flapped;
        /** When it began to name id, and on how many different pools of connections it has since. */
        long since;

        int replies;
        Object lastPool;
        String warnedOf;
    }

    ClusterIdentity(List<Endpoint> endpoints, String pin, Log log) {
        endpoints.forEach(endpoint -> votes.put(endpoint, new Vote()));
        pinned = pin != null;
        id = pin;
        this.log = log;
    }

    /** Returns whether the text can be a cluster's id, and so can be sent in a header. */
    static boolean isWellFormed(String id) {
        return !id.isEmpty() && id.length() <= 128 && id.chars().allMatch(c -> c > ' ' && c <= '~');
    }

    /** Returns the adopted id, or null. */
    String id() {
        return id;
    }

    /** Records the id that an endpoint named, over a connection of the given pool. */
    void recordVote(Endpoint endpoint, String named, Object pool) {
        Vote vote = votes.get(endpoint);
        vote.settled = true;
        if (firstVoteAt == NEVER) {
            firstVoteAt = Clock.now();
        }
        if (!named.equals(vote.id)) {
            vote.flapped |= vote.id != null && named.equals(id);
            vote.id = named;
            vote.since = Clock.now();
            vote.replies = 0;
            warnOfStrays();
        }
        if (pool != vote.lastPool) {
            vote.lastPool = pool;
            vote.replies++;
        }
    }

    /** Records that an endpoint failed, or named no cluster. */
    void recordAbstention(Endpoint endpoint) {
        votes.get(endpoint).settled = true;
    }

    /** Records that an endpoint refused the key and named no cluster. Only a majority can decide this round. */
    void recordDenialWithoutId() {
        deniedWithoutId = true;
    }

    /** Forgets failures from before a pause in the search for an id: those endpoints may be up by now. */
    void beginRound() {
        // The ids stay: a split is not mended by one side's going down.
        votes.values().forEach(vote -> vote.settled = false);
        firstVoteAt = NEVER;
        deniedWithoutId = false;
    }

    /** Adopts an id, or changes to another, if the votes allow it. Returns whether the id changed. */
    boolean decide() {
        String chosen = id == null ? firstChoice() : pinned ? null : majority(this::isSteadyStray);
        if (chosen == null) {
            return false;
        }
        id = chosen;
        votes.values().forEach(vote -> vote.flapped = false);
        warnOfStrays();
        return true;
    }

    boolean namesAnother(Endpoint endpoint) {
        String named = votes.get(endpoint).id;
        return named != null && !named.equals(id);
    }

    /** Returns whether most endpoints name one other cluster, which the client adopts if they keep doing so. */
    boolean isChallenged() {
        return id != null && !pinned && majority(vote -> !vote.id.equals(id)) != null;
    }

    /** Returns whether every endpoint has answered, failed or briefly timed out. */
    boolean isRoundOver() {
        return votes.values().stream().allMatch(vote -> vote.settled)
                || Clock.now() >= Clock.after(firstVoteAt, BRIEF_TIMEOUT);
    }

    /** Returns whether more than one id has been named. */
    boolean isSplit() {
        return namedIds().size() > 1;
    }

    /** Returns whether every endpoint has named an id, so that no later answer can break a tie. */
    boolean haveAllVoted() {
        return votes.values().stream().allMatch(vote -> vote.id != null);
    }

    String describeVotes() {
        return votes.entrySet().stream()
                .map(vote -> vote.getKey() + " names " + Objects.requireNonNullElse(vote.getValue().id, "none"))
                .collect(Collectors.joining(", "));
    }

    private String firstChoice() {
        List<String> named = namedIds();
        return named.size() == 1 && isRoundOver() && !deniedWithoutId ? named.get(0) : majority(vote -> true);
    }

    private List<String> namedIds() {
        return votes.values().stream()
                .map(vote -> vote.id)
                .filter(Objects::nonNull)
                .distinct()
                .toList();
    }

    private boolean isSteadyStray(Vote vote) {
        return !vote.id.equals(id)
                && vote.replies >= STEADY_REPLIES
                && Clock.now() - vote.since >= (vote.flapped ? STEADY_TIME_AFTER_FLAPPING : STEADY_TIME);
    }

    private String majority(Predicate<Vote> counts) {
        for (String candidate : namedIds()) {
            long count = votes.values().stream()
                    .filter(vote -> candidate.equals(vote.id) && counts.test(vote))
                    .count();
            if (count > votes.size() / 2) {
                return candidate;
            }
        }
        return null;
    }

    private void warnOfStrays() {
        votes.forEach((endpoint, vote) -> {
            if (id != null && vote.id != null && !vote.id.equals(id) && !vote.id.equals(vote.warnedOf)) {
                vote.warnedOf = vote.id;
                log.warn("The Picket endpoint " + endpoint + " belongs to the cluster " + vote.id + ", not " + id
                        + ", so the client does not use it");
            }
        });
    }
}
