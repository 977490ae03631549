package io.github.picketlock;

import java.security.SecureRandom;
import java.util.Base64;

/** Makes the ids of claims, sessions and revokes. An id is all that a release needs, so it must not be guessable. */
final class Ids {
    private static final int ID_BYTES = 18;
    private static final SecureRandom RANDOM = new SecureRandom();

    private Ids() {}

    static String next() {
        byte[] id = new byte[ID_BYTES];
        RANDOM.nextBytes(id);
        return Base64.getUrlEncoder().encodeToString(id);
    }
}
