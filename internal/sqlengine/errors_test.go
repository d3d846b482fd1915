package sqlengine

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep/lockstep/domain"
)

// always gives every error one meaning.
type always Fault

func (a always) Classify(error) Fault { return Fault(a) }

func TestAnUnknownOutcomeMatchesNoRefusal(t *testing.T) {
	cause := errors.New("the driver's error")
	for refusal, classifier := range map[error]always{
		domain.ErrConflict: {Kind: Conflict}, domain.ErrDuplicate: {Kind: Duplicate},
		domain.ErrConstraint: {Kind: Violation}, domain.ErrInvalidValue: {Kind: Suspect, Invalid: TooLong},
	} {
		refused := translate(classifier, cause)
		assert.ErrorIs(t, refused, refusal)
		assert.ErrorIs(t, refused, cause)
		assert.NotErrorIs(t, &UnknownError{refused}, refusal)
		assert.NotErrorIs(t, translate(classifier, &UnknownError{cause}), refusal)
	}
}
