/* tolcal_query(), and what every entry point does with its spec. */
#include "lib/library.h"

const char *tolcal_version(void)
{
    return TOLCAL_VERSION;
}

/* Linking with fast math sets the processor to do this, however this file was compiled. */
static bool are_subnormals_flushed(void)
{
#ifdef TOLCAL_AMALGAMATED
    volatile float tiny = 0x1p-140F;
    return tiny * 2 == 0;
#else
    return false;
#endif
}

tolcal_status tolcal_adopt_spec(tolcal_spec *own, const tolcal_spec *callers, char *message)
{
    *own = COPY_OR_DEFAULT(tolcal_spec, callers);
    if (!own->profile)
        own->profile = tolcal_find_profile(NULL);
    if (are_subnormals_flushed())
        return invalid(message, "subnormal numbers are being flushed to zero, which would change "
                                "verdicts: link the program without -ffast-math or -Ofast");
    return TOLCAL_OK;
}

tolcal_status tolcal_query(const tolcal_spec *spec, tolcal_tolerance *tolerance)
{
    if (!tolerance)
        return TOLCAL_INVALID;
    *tolerance = (tolcal_tolerance){.atol = NAN, .rtol = NAN, .profile = ""};
    if (!spec)
        return invalid(tolerance->message, "the spec is NULL");
    tolcal_spec own;
    const tolcal_status status = tolcal_adopt_spec(&own, spec, tolerance->message);
    return status ? status : tolcal_answer(&own, tolcal_fallback(), tolerance);
}
