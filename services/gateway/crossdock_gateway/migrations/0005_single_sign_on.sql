-- A person of the identity provider. The name is theirs for good: it stays taken when they leave.
CREATE TABLE accounts (
    "user" text PRIMARY KEY,
    issuer text NOT NULL,
    -- Null once the set-up file has given them another name.
    subject text,
    groups text[] NOT NULL DEFAULT '{}',
    -- What the groups gave under that revision of the set-up: roles by team.
    roles jsonb NOT NULL DEFAULT '{}',
    operator boolean NOT NULL DEFAULT false,
    revision integer NOT NULL DEFAULT -1,
    last_team text,
    sealed_refresh_token bytea,
    ask_at timestamptz NOT NULL DEFAULT now(),
    good_until timestamptz NOT NULL DEFAULT now(),
    UNIQUE (issuer, subject)
);

ALTER TABLE members ADD from_groups boolean NOT NULL DEFAULT false;

-- A token that descends from single sign-on lasts while its sponsor has, in sponsor_team, the right that made it.
-- One that signs_in is the root of a person's sign-ins to a team, and nobody knows its value.
ALTER TABLE tokens
    ADD sponsor text REFERENCES accounts,
    ADD sponsor_team text,
    ADD sponsor_needs text CHECK (sponsor_needs IN ('viewer', 'admin', 'operator')),
    ADD signs_in boolean NOT NULL DEFAULT false;
CREATE INDEX tokens_by_sponsor ON tokens (sponsor) WHERE sponsor IS NOT NULL AND revoked_at IS NULL;

DROP VIEW live_tokens;
CREATE VIEW live_tokens AS
SELECT tokens.*, CASE WHEN operator THEN 'admin' ELSE members.role END AS role
FROM tokens LEFT JOIN members USING (team, "user")
WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())
    AND (operator OR cluster IS NOT NULL OR members.role IS NOT NULL)
    AND (sponsor IS NULL OR (SELECT good_until FROM accounts WHERE accounts."user" = sponsor) > now())
    AND (operator OR from_groups IS NOT TRUE
        OR (SELECT good_until FROM accounts WHERE accounts."user" = tokens."user") > now());

-- A browser's word that the terminal which shows this code may have a token.
CREATE TABLE logins (
    code text PRIMARY KEY,
    token_id text COLLATE "C" NOT NULL,
    approver_sha256 text NOT NULL,
    expires_at timestamptz NOT NULL
);
