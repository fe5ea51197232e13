/** A refusal in the API's own words, or with status 0 a request that got no answer. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly remedy: string | null = null,
    readonly code: string = "",
  ) {
    super(message);
  }

  /** Asking again may help. */
  get passing(): boolean {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export async function refusalIn(response: Response): Promise<ApiError> {
  type Body = { error?: { message?: string; remedy?: string | null; code?: string } } | null;
  const problem = ((await response.json().catch(() => null)) as Body)?.error;
  const message = problem?.message ?? `the server answered with status ${response.status}`;
  return new ApiError(response.status, message, problem?.remedy, problem?.code);
}
