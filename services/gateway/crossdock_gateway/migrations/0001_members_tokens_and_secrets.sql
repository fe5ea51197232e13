CREATE TABLE members (
    team text,
    "user" text,
    role text NOT NULL CHECK (role IN ('viewer', 'member', 'admin')),
    PRIMARY KEY (team, "user")
);

-- A token is a member's, or a cluster's launcher's.
CREATE TABLE tokens (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    sha256 text NOT NULL UNIQUE,
    team text NOT NULL,
    "user" text,
    cluster text,
    operator boolean NOT NULL,
    label text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz,
    CHECK (("user" IS NULL) <> (cluster IS NULL))
);
CREATE INDEX tokens_by_team ON tokens (team, position);

-- An operator's token does not depend on a membership that a team's admin could take away.
CREATE VIEW live_tokens AS
SELECT tokens.*, CASE WHEN operator THEN 'admin' ELSE members.role END AS role
FROM tokens LEFT JOIN members USING (team, "user")
WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())
    AND (operator OR cluster IS NOT NULL OR members.role IS NOT NULL);

CREATE TABLE secrets (
    team text,
    name text,
    sealed bytea NOT NULL,
    updated_by text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (team, name)
);
